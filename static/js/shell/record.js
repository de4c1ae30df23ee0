// Starting and stopping the cell's one recording.
import { command } from "../api.js";
import { finder, setText, whenChanged } from "../dom.js";
import { bytes, duration } from "../format.js";
import { onStatus, refreshStatus, status } from "../stream.js";
import { action, confirmed, toast } from "../ui.js";

const STARTED_HERE = "recording started here";

async function startRecording(values) {
  const started = await command("recordings/start", values);
  sessionStorage.setItem(STARTED_HERE, started.name);
  await refreshStatus();
}

async function stopRecording(name) {
  await command("recordings/stop", { name });
  await refreshStatus();
}

/** Someone else's recording ends only if the user agrees. Gives whether it ended. */
async function stopIfAgreed(name, topics) {
  const question = `The recording ${name}, of ${topics.join(", ")}, was started elsewhere. Stop it?`;
  if (name !== sessionStorage.getItem(STARTED_HERE) && !(await confirmed(question, "Stop it"))) return false;
  await stopRecording(name);
  return true;
}

/** The form of parts/record.html. `topicsOf(values)` says what to record. */
export function mountRecorder(root, topicsOf) {
  const find = finder(root, "record-");
  let running = null;
  const showRunning = whenChanged((name) => {
    running = name;
    find("form").hidden = name !== null;
    find("running").hidden = name === null;
    setText(find("name"), name ?? "");
  });

  action(find("form"), async (values) => {
    await startRecording({ name: values.name.trim() || null, topics: topicsOf(values) });
    find("form").elements.name.value = "";
  });
  action(find("stop"), async () => {
    const name = running;
    await stopRecording(name);
    return `${name} is saved.`;
  });
  onStatus(({ recording: { name, topics, seconds, missed_frames, ...recording } }) => {
    const missed = missed_frames ? ` · ${missed_frames} pictures missed` : "";
    setText(
      find("progress"),
      name ? `${topics.join(", ")} · ${duration(seconds)} · ${bytes(recording.bytes)}${missed}` : "",
    );
    showRunning(name);
  });
}

/**
 * One button that records a pipeline. `show(recording)` is called at each start and stop, and `hint` is shown at the
 * start. After a stop, the async `measure()` says what there is to train on: `{ amount: "12 presses", enough: true }`.
 */
export function recordButton(button, pipeline, { label, hint, measure, show = () => {} }) {
  let recording = null;
  function update(name, seconds) {
    setText(button, name ? `Stop recording (${duration(seconds)})` : label);
    button.classList.toggle("danger", Boolean(name));
    button.classList.toggle("primary", !name);
    const changed = name !== recording;
    recording = name;
    if (changed) show(Boolean(name));
  }

  async function start() {
    await startRecording({ topics: [pipeline] });
    return hint;
  }

  async function stop(name) {
    if (!(await stopIfAgreed(name, status.recording.topics))) return;
    const { amount, enough } = await measure();
    if (enough) return `${name} is saved, with ${amount} to train on.`;
    toast(`${name} is saved, but holds too little to train on: ${amount}.`, "warn");
  }

  onStatus(({ recording: { name, topics, seconds } }) => update(topics.includes(pipeline) ? name : null, seconds));
  action(button, () => (recording ? stop(recording) : start()));
}
