// The Train tab: record, choose the data, and start a job.
import { command, upload } from "../api.js";
import { fill, h, prose, whenChanged } from "../dom.js";
import { bytes, capitalised, dateTime } from "../format.js";
import { follow } from "../stream.js";
import { action, isOperator } from "../ui.js";
import { mountJobs } from "./jobs.js";
import { mountRecorder } from "./record.js";

export function mountTraining(page) {
  const form = page.root.querySelector("#train-form");
  const showRecordings = recordingChoices(form.querySelector("#train-recordings"));
  const refreshJobs = mountJobs(page, (advice) =>
    fill(form.querySelector("#train-unavailable"), advice && prose(capitalised(advice))),
  );

  follow("recordings", async () => {
    const { recordings } = await command("recordings/list");
    const meant = recordings.filter((each) => !each.active && each.black_box === null); // those show what went wrong
    showRecordings(meant.filter((each) => Object.values(each.pipelines).includes(page.kind)));
  });

  mountRecorder(page.root, () => [page.name]);
  action(form, async ({ name, files, options, stored = false, recordings = [] }) => {
    if (!stored && !recordings.length && !files.length) throw new Error("Choose something to train on.");
    const job = { pipeline: page.name, name, stored, recordings, options: parseOptions(options), uploads: [] };
    for (const file of files) job.uploads.push(await upload(file));
    await command("jobs/start", job);
    form.elements.name.value = "";
    await refreshJobs();
    scrollTo({ top: 0 });
  });
}

/** A recording that appears while the page is open was most likely made for this, so it starts ticked. */
function recordingChoices(parent) {
  let first = true;
  return whenChanged((recordings) => {
    const ticks = new Map([...parent.querySelectorAll("input")].map((box) => [box.value, box.checked]));
    const choice = ({ name, modified_s, cut_short, ...recording }) => {
      const box = { type: "checkbox", name: "recordings", value: name, checked: ticks.get(name) ?? !first };
      const about = h("small.muted", `${dateTime(modified_s)} · ${bytes(recording.bytes)}`);
      const cut = cut_short && h("small.warn", { title: capitalised(cut_short) }, "cut short");
      return h("label", h("input", { ...box, disabled: !isOperator }), h("span.name", name), about, cut);
    };
    fill(parent, recordings.length ? recordings.map(choice) : h("p.hint", "There are no recordings yet."));
    first = false;
  });
}

/** "--steps 500 --search" is `{ steps: 500, search: true }`. */
function parseOptions(text) {
  const options = {};
  for (const option of text
    .split(/\s+(?=--)/)
    .map((each) => each.trim())
    .filter(Boolean)) {
    const [, negated, name, value] = option.match(/^--(no-)?([a-z][a-z-]*)(?:[ =]+(\S+))?$/) ?? [];
    if (!name || (value && (negated || !Number.isFinite(Number(value))))) {
      throw new Error(`Options: found "${option}"; expected a switch or a number, such as --steps 500.`);
    }
    options[name] = value ? Number(value) : !negated;
  }
  return options;
}
