// Starting and stopping the cell's one recording.
import { command } from "../api.js";
import { setText, whenChanged } from "../dom.js";
import { bytes, duration } from "../format.js";
import { onStatus } from "../stream.js";
import { action } from "../ui.js";

/** `topicsOf(values)` says what to record. `changed()` is called now, and when a recording starts or ends. */
export function mountRecorder(root, topicsOf, changed) {
  const part = (name) => root.querySelector(`#record-${name}`);
  const showRunning = whenChanged((name) => {
    part("form").hidden = name !== null;
    part("running").hidden = name === null;
    setText(part("name"), name ?? "");
    changed();
  });

  action(part("form"), async (values) => {
    const started = await command("recordings/start", { name: values.name.trim() || null, topics: topicsOf(values) });
    part("form").elements.name.value = "";
    showRunning(started.name);
  });
  action(part("stop"), async () => {
    await command("recordings/stop");
    showRunning(null);
    return "The recording is on the disk.";
  });
  onStatus(({ recording: { name, topics, seconds, missed_frames, ...recording } }) => {
    const missed = missed_frames ? ` · ${missed_frames} pictures missed` : "";
    setText(
      part("progress"),
      name ? `${topics.join(", ")} · ${duration(seconds)} · ${bytes(recording.bytes)}${missed}` : "",
    );
    showRunning(name);
  });
}

/** One button that records a pipeline. `show(recording)` hears of every change, and `hint` is said at the start. */
export function recordButton(button, pipeline, { label, hint, show = () => {} }) {
  let recording = false;
  function update(now, seconds = 0) {
    setText(button, now ? `Stop recording (${duration(seconds)})` : label);
    button.classList.toggle("danger", now);
    button.classList.toggle("primary", !now);
    if (now !== recording) show((recording = now));
  }
  onStatus((cell) => update(cell.recording.topics.includes(pipeline), cell.recording.seconds));
  action(button, async () => {
    const start = !recording;
    await command(start ? "recordings/start" : "recordings/stop", start ? { topics: [pipeline] } : {});
    update(start);
    return start ? hint : "The recording is on the disk, ready to train on.";
  });
}
