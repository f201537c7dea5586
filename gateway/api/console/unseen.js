// Characters that draw nothing, pass for a space, or reorder their neighbours. They are shown by their numbers.

const RUN = /((?:(?![ \n\t]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]){1,1000})/gu;

const numbered = (char) => `⟨U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;

export const visible = (text) => String(text).replace(RUN, (run) => Array.from(run, numbered).join(""));

/** `text` in pieces. Those at odd indexes are runs of unseen characters. */
export const splitAtUnseen = (text) => text.split(RUN);
