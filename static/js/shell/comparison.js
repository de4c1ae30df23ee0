// A new model's scores beside the current one's, and how much data they rest on.
import { h, table } from "../dom.js";
import { inWords, rounded } from "../format.js";

// A score's name says which way is better. One that matches none of these gets no verdict.
const DIRECTIONS = [
  { name: /(^|_)(deg|mm|px|loss|error|crps|brier)(_|$)/, words: "lower is better", merit: (score) => -score },
  { name: /(^|_)(auc|r2|accuracy|best|success|seen|flagged|plausible)(_|$)/, words: "higher is better", merit: Number },
  { name: /(^|_)ratio$/, words: "nearer 1 is better", merit: (score) => -Math.abs(score - 1) },
];
const COUNT = /^(?:held_out_)?(frame|sample|window|attempt|press|second|picture|view|recording|wearer)e?s$/;
const FEW = 10;

export function comparison({ scores, current_scores, current }) {
  const entries = Object.entries(scores ?? {});
  const counts = entries.filter(([key]) => COUNT.test(key));
  const rows = entries
    .filter(([key]) => !COUNT.test(key))
    .map(([key, score]) => row(key, score, current_scores?.[key]));
  if (!rows.length) return h("p.notice.warn", "There was too little data to hold any out, so there are no scores.");
  const note = current_scores
    ? `The new model and ${current} were scored on the same held-out data.`
    : `${current} could not be scored on this data, so there is nothing to compare with.`;
  return [table(["Score", ">Current", ">New", ">"], rows), counts.length > 0 && basis(counts), h("p.hint.name", note)];
}

function row(key, score, current) {
  const direction = DIRECTIONS.find(({ name }) => name.test(key));
  const label = [inWords(key), " ", direction && h("small.muted", direction.words)];
  return [label, rounded(current), h("strong", rounded(score)), verdict(direction, score, current)];
}

function verdict(direction, score, current) {
  if (!direction || score == null || current == null) return "";
  if (rounded(score) === rounded(current)) return h("span.muted", "same");
  return direction.merit(score) > direction.merit(current) ? h("span.good", "better") : h("span.warn", "worse");
}

function basis(counts) {
  const amount = ([key, count]) => `${rounded(count)} ${count === 1 ? key.match(COUNT)[1] : key.split("_").at(-1)}`;
  const sentence = `These scores rest on ${counts.map(amount).join(" and ")}`;
  if (counts.every(([, count]) => count >= FEW)) return h("p", `${sentence}.`);
  return h("p.notice.warn", `${sentence}. With so few, a difference may be chance.`);
}
