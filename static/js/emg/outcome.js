// How a fit or a check ended.
import { h, table } from "../dom.js";
import { capitalised, percent } from "../format.js";
import { describeIntent } from "./terms.js";

function confusionTable({ intents, matrix }) {
  const words = intents.map((name) => describeIntent(name).word);
  const shares = matrix.map((row) => row.map((count) => count / (row.reduce((sum, each) => sum + each) || 1)));
  const rows = shares.map((row, cued) => [words[cued], ...row.map((share) => percent(share))]);
  const element = table(["Cued", ...words, "None"], rows);
  element.classList.add("emg-matrix");
  element.querySelectorAll("tbody tr").forEach((row, cued) =>
    shares[cued].forEach((share, answered) => {
      const colour = cued === answered ? "--good" : "--bad";
      const shade = `color-mix(in srgb, var(${colour}) ${45 * Math.sqrt(share)}%, var(--well))`;
      row.cells[answered + 1].style.background = shade;
    }),
  );
  return [h("p.hint", "What was answered for each cue."), element];
}

function verdict(confusion, passed, failed) {
  return [confusion.passed ? h("p.notice.good", passed) : h("p.notice.bad", failed), confusionTable(confusion)];
}

export function describeOutcome({ fitted, checked, refitted, error }) {
  if (error) return h("p.notice.bad", capitalised(error));
  if (refitted) return h("p.notice.good", "The profile has followed the band. A quick check shows how well it fits.");
  if (checked) {
    const score = `${percent(checked.accuracy)} of the answers were right.`;
    return verdict(checked, `${score} The live model fits.`, `${score} Turn the band back, or fit it anew.`);
  }
  const saved = `Saved as ${fitted.profile}.`;
  if (!fitted.checked) {
    const caution = `${saved} The file has no second hold of each intent, so these are the cues that it was fitted on.`;
    return [h("p.notice.warn", caution), confusionTable(fitted.fitted)];
  }
  const score = `${saved} ${percent(fitted.checked.accuracy)} right on the last round, when fitted without it.`;
  const advice = "That is too few for a gripper: make the gestures more distinct, and try again.";
  return verdict(fitted.checked, score, `${score} ${advice}`);
}
