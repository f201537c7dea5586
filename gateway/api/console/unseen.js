// Characters that draw nothing, pass for a space, or reorder their neighbours. They are shown by their numbers.

const UNSEEN = String.raw`(?![ \n\t]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]`;
// An emoji draws its one selector, its joiners and a flag's tags. Any more of them could hide a message.
const PICTURE = String.raw`\p{Extended_Pictographic}(?:[\uFE0E\uFE0F]|\p{Emoji_Modifier})?`;
const EMOJI = String.raw`\p{RGI_Emoji_Tag_Sequence}|[\d#*]\uFE0F\u20E3|${PICTURE}(?:\u200D${PICTURE}){0,3}`;
const EMOJI_OR_RUN = new RegExp(`${EMOJI}|((?:${UNSEEN}){1,1000})`, "gv");

const numbered = (char) => `⟨U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;

export const visible = (text) =>
  String(text).replace(EMOJI_OR_RUN, (emoji, run) => (run ? Array.from(run, numbered).join("") : emoji));

/** `text` in pieces. Those at odd indexes are runs of unseen characters. */
export function splitAtUnseen(text) {
  const pieces = [];
  let start = 0;
  for (const { 1: run, index } of text.matchAll(EMOJI_OR_RUN)) {
    if (!run) continue;
    pieces.push(text.slice(start, index), run);
    start = index + run.length;
  }
  return [...pieces, text.slice(start)];
}
