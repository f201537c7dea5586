// What became of an action that was put to a person. Its stored verdict says `pending` for good.

import { href } from "./router.js";
import { code, link, muted } from "./widgets.js";

const BY_OPTION = new Map([["approve", "approved"], ["reject", "declined"]]);

/** The verdicts, each with its `review` if that has closed, and its `standing`, which is its status by now. */
export function withReviews({ verdicts, reviews = [] }) {
  const closed = new Map(reviews.filter((it) => it.state !== "open").map((it) => [it.index, it]));
  return verdicts.map((verdict) => {
    const review = closed.get(verdict.index);
    return { ...verdict, review, standing: review ? (BY_OPTION.get(review.option) ?? review.state) : verdict.status };
  });
}

/** A decision's status by now. */
export function standingOf(decision) {
  if (decision.status !== "pending") return decision.status;
  const all = new Set(withReviews(decision).map((it) => it.standing));
  return all.has("pending") ? "pending" : all.size === 1 ? [...all][0] : "closed";
}

/** Who answered, and what that led to: an approval is judged again, and can still be rejected. */
export function reviewInWords({ review, standing }) {
  if (review.state === "expired") return muted("no answer came in time, so nothing was done");
  const led = { admitted: "admitted", rejected: "rejected", pending: "asked again" }[review.status];
  return muted(
    standing === "answered" && `${review.option} `, review.by && `by ${review.by} `,
    link(href("decisions", {}, review.decision_id), standing === "declined" ? "nothing was done" : `then ${led}`),
    standing !== "declined" && review.code && [" ", code(review.code)]);
}
