// A pipeline's training jobs: progress and losses, then the new model beside the current one.
import { command } from "../api.js";
import { fill, finder, h, setText, table, whenChanged } from "../dom.js";
import { capitalised, dateTime } from "../format.js";
import { plot } from "../plot.js";
import { follow, onStatus } from "../stream.js";
import { badge, button } from "../ui.js";
import { comparison } from "./comparison.js";

const TONES = { running: "info", done: "good", failed: "bad", cancelled: "" };

/** Gives the function that reloads the jobs. `showAdvice` gets the reason why no job can start, or null. */
export function mountJobs(page, showAdvice) {
  const find = finder(page.root, "train-");
  const showLosses = plot(find("losses"), { series: [{ label: "Loss" }], x: false, y: "Loss" });
  let jobs = [];
  let models = null;
  let chosen = null;

  async function load() {
    const list = (subject) => command(`${subject}/list`, { pipeline: page.name });
    const [listed, { active, models: kept }] = await Promise.all([list("jobs"), list("models")]);
    models = { active, kept: kept.map(({ name, revision }) => ({ name, revision })) };
    if (listed.jobs[0]?.id !== jobs[0]?.id) chosen = null;
    jobs = listed.jobs;
    showAdvice(listed.unavailable);
    show();
  }

  function show() {
    const job = jobs.find((each) => each.id === chosen) ?? jobs[0];
    find("job").hidden = !job;
    if (!job) return;
    setText(find("title"), titleOf(job));
    find("running").hidden = job.state !== "running";
    find("progress").value = job.step / (job.steps || 1);
    setText(find("stage"), capitalised(job.stage) + (job.steps ? `: step ${job.step} of ${job.steps}` : "…"));
    find("losses").hidden = !job.losses.length;
    showLosses([job.losses.map((_, index) => index + 1), job.losses]);
    showOutcome(summary(job), models);
    showEarlier(jobs.filter((other) => other !== job).map(summary));
  }

  const showOutcome = whenChanged((job, models) => {
    const cancel = () => command("jobs/cancel", { id: job.id }).then(reload);
    fill(
      find("state"),
      stateBadge(job),
      job.state === "running" && button("Cancel training", cancel, { look: "danger" }),
    );
    const result = job.state === "done" && [comparison(job), decision(job, models)];
    fill(find("outcome"), job.error && h("p.notice.bad", job.error), result);
    find("outcome").hidden = !find("outcome").hasChildNodes();
  });

  function decision({ id, name, part }, { active, kept }) {
    const model = kept.find((each) => each.name === name);
    const replaced = jobs.some((later) => later.id > id && later.name === name && later.state === "done");
    if (!model || replaced) return h("p.notice.warn", "This model has since been removed.");
    if (name === active) {
      return h("p.notice.good", "This model is live. ", h("a", { href: "#models" }, "Models"), " can roll it back.");
    }
    const activate = async () => {
      await command("models/activate", { pipeline: page.name, ...model, active, part }, { slow: true });
      return `${name} is live.`;
    };
    const meanwhile = h("span.hint.grow.name", `Until then ${active} stays live.`);
    return h(".row", button("Activate the new model", activate, { look: "primary" }), meanwhile);
  }

  const showEarlier = whenChanged((earlier) => {
    const open = (job) => () => {
      chosen = job.id;
      show();
      scrollTo({ top: 0 });
    };
    const rows = earlier.map((job) => [
      h("span.name", titleOf(job)),
      dateTime(job.started_s),
      stateBadge(job),
      button("Show", open(job), { look: "quiet.small", viewer: true }),
    ]);
    find("earlier").hidden = !rows.length;
    fill(find("earlier").lastChild, table(["Model", "Started", "State", ">"], rows));
  });

  const reload = follow(["jobs", "models", `pipelines/${page.name}`], load);
  const reloadOnProgress = whenChanged(reload); // the status has the step, but not the losses
  onStatus(({ job }) => job?.state === "running" && job.pipeline === page.name && reloadOnProgress(job));
  return reload;
}

function titleOf({ name, part }) {
  return part ? `${name}, for ${part}` : name;
}

/** Leaves out what changes at every step, so that buttons are not rebuilt during a tap. */
function summary({ stage, step, steps, losses, ...job }) {
  return job;
}

function stateBadge(job) {
  return badge(capitalised(job.state), TONES[job.state]);
}
