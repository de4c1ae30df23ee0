// A pipeline's training jobs: progress and losses, then the new model beside the current one.
import { command } from "../api.js";
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { capitalised, dateTime, inWords, rounded } from "../format.js";
import { plot } from "../plot.js";
import { onStatus, status } from "../stream.js";
import { badge, button } from "../ui.js";

const TONES = { running: "info", done: "good", failed: "bad", cancelled: "" };
// A score whose name is in neither list gets no verdict.
const LOWER_IS_BETTER = /(^|_)(deg|mm|px|loss|error|crps|brier)(_|$)/;
const HIGHER_IS_BETTER = /(^|_)(auc|r2|accuracy|best|success|seen|flagged|plausible)(_|$)/;

/** Gives the function that looks for news at once. `showAdvice` is told why no job can start, or null. */
export function mountJobs(page, showAdvice) {
  const part = (name) => page.root.querySelector(`#train-${name}`);
  const showLosses = plot(part("losses"), { series: [{ label: "Loss" }], x: false, y: "Loss" });
  let jobs = [];
  let chosen = null;

  async function refresh() {
    const listed = await command("jobs/list", { pipeline: page.name });
    if (listed.jobs[0]?.id !== jobs[0]?.id) chosen = null;
    jobs = listed.jobs;
    showAdvice(listed.unavailable);
    show();
  }

  function show() {
    const job = jobs.find((each) => each.id === chosen) ?? jobs[0];
    part("job").hidden = !job;
    if (!job) return;
    setText(part("title"), job.name);
    part("running").hidden = job.state !== "running";
    part("progress").value = job.step / (job.steps || 1);
    setText(part("stage"), capitalised(job.stage) + (job.steps ? `: step ${job.step} of ${job.steps}` : "…"));
    part("losses").hidden = !job.losses.length;
    showLosses([job.losses.map((_, index) => index + 1), job.losses]);
    showOutcome(summary(job), status.pipelines[page.name].model);
    showEarlier(jobs.filter((other) => other !== job).map(summary));
  }

  const showOutcome = whenChanged((job, live) => {
    const cancel = () => command("jobs/cancel", { id: job.id }).then(refresh);
    fill(
      part("state"),
      stateBadge(job),
      job.state === "running" && button("Cancel training", cancel, { look: "danger" }),
    );
    fill(part("outcome"), job.error && h("p.notice.bad", job.error), job.state === "done" && choice(job, live));
    part("outcome").hidden = !part("outcome").hasChildNodes();
  });

  function choice(job, live) {
    const activate = async () => {
      await command("models/activate", { pipeline: page.name, name: job.name });
      return `${job.name} is live.`;
    };
    const keep = h("span.hint.grow", `Until then ${live} stays live.`);
    const decision =
      live === job.name
        ? h("p.notice.good", "This model is live. ", h("a", { href: "#models" }, "Models"), " can roll it back.")
        : h(".row", button("Activate the new model", activate, { look: "primary" }), keep);
    return [comparison(job), decision];
  }

  const showEarlier = whenChanged((earlier) => {
    const open = (job) => () => {
      chosen = job.id;
      show();
      scrollTo({ top: 0 });
    };
    const rows = earlier.map((job) => [
      h("span.name", job.name),
      dateTime(job.started_s),
      stateBadge(job),
      button("Show", open(job), { look: "quiet.small", viewer: true }),
    ]);
    part("earlier").hidden = !rows.length;
    fill(part("earlier").lastChild, table(["Model", "Started", "State", ">"], rows));
  });

  const refreshOnNews = whenChanged(refresh);
  onStatus((cell) => refreshOnNews(cell.job, cell.pipelines[page.name].model));
  return refresh;
}

/** Without what changes at every step, so that buttons stay put. */
function summary({ stage, step, steps, losses, ...job }) {
  return job;
}

function stateBadge(job) {
  return badge(capitalised(job.state), TONES[job.state]);
}

function comparison({ scores, current_scores, current }) {
  const rows = Object.entries(scores ?? {}).map(([key, score]) => [
    inWords(key),
    rounded(current_scores?.[key]),
    h("strong", rounded(score)),
    verdict(key, score, current_scores?.[key]),
  ]);
  const note = current_scores
    ? `The new model and ${current} were scored on the same held-out data.`
    : `${current} could not be scored on this data, so there is nothing to compare with.`;
  return [
    table(["Score", ">Current", ">New", ">"], rows, "There was too little data to hold any out."),
    h("p.hint", note),
  ];
}

function verdict(key, score, current) {
  const sign = LOWER_IS_BETTER.test(key) ? -1 : HIGHER_IS_BETTER.test(key) ? 1 : 0;
  if (!sign || score == null || current == null) return "";
  if (rounded(score) === rounded(current)) return h("span.muted", "same");
  return sign * (score - current) > 0 ? h("span.good", "better") : h("span.warn", "worse");
}
