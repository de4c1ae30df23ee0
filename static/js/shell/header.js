// The bar on every page: the connection, what is being recorded or trained, and what has gone wrong.
import { request, url } from "../api.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { capitalised, duration, percent } from "../format.js";
import { onConnection, onStatus, status } from "../stream.js";
import { action, button, toast } from "../ui.js";

const byId = (id) => document.getElementById(id);

export function mountHeader() {
  const offline = h(".alert", { hidden: true }, "No connection to the cell. What you see is old. Reconnecting…");
  const errors = h("div");
  const storage = h("div");
  const showStorage = whenChanged((error) => fill(storage, error && h(".alert", capitalised(error))));
  fill(byId("alerts"), offline, storage, errors);

  onConnection((connected) => {
    offline.hidden = connected;
    document.body.dataset.connection = connected ? "live" : "lost";
    for (const controls of document.querySelectorAll(".needs-cell")) controls.disabled = !connected;
    byId("connection").className = `badge ${connected ? "good" : "bad"}`;
    setText(byId("connection"), connected ? "Connected" : "Offline");
  });

  const showErrors = whenChanged((found) => fill(errors, found.map(alert)));
  const alert = ({ key, id, text }) => {
    const dismiss = () => {
      localStorage.setItem(key, id);
      showErrors(errorsOf(status));
    };
    return h(".alert", h("span", text), button("Dismiss", dismiss, { look: "small", viewer: true, repeats: false }));
  };
  onStatus((cell) => {
    if (!cell.recording.error) localStorage.removeItem("dismissed recording");
    showErrors(errorsOf(cell));
    showStorage(cell.storage.error); // it cannot be dismissed: it goes when the disk takes writes again
    showActivity(cell);
  });

  if (byId("sign-out")) action(byId("sign-out"), signOut, { viewer: true, repeats: false });
}

function errorsOf({ recording, job }) {
  const found = [
    recording.error && { key: "dismissed recording", id: recording.error, text: capitalised(recording.error) },
    job?.error && { key: "dismissed job", id: `${job.started_s}`, text: `Training ${job.name} failed: ${job.error}` },
  ];
  return found.filter((error) => error && localStorage.getItem(error.key) !== error.id);
}

function showActivity({ recording, job }) {
  byId("recording-badge").hidden = !recording.name;
  setText(byId("recording-badge"), `Recording ${duration(recording.seconds)}`);
  if (job?.state === "done" && !byId("job-badge").hidden)
    toast(`Training is done. The Train tab of ${job.pipeline} compares the models.`);
  byId("job-badge").hidden = job?.state !== "running";
  if (!job) return;
  byId("job-badge").href = `/pipelines/${job.pipeline}#train`;
  setText(byId("job-badge"), `Training ${percent(job.step / (job.steps || 1))}`);
}

async function signOut() {
  await request(url("session"), { method: "DELETE" });
  location.assign("/signin");
}
