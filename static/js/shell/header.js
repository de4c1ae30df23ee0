// The bar on every page: the connection, what is being recorded or trained, and what has gone wrong.
import { request, url } from "../api.js";
import { fill, finder, h, setText } from "../dom.js";
import { duration, percent } from "../format.js";
import { onConnection, onStatus } from "../stream.js";
import { action, READS_ONCE, toast } from "../ui.js";
import { alarmBanner } from "./alarms.js";

const find = finder(document);

export function mountHeader() {
  const offline = h(".alert", { hidden: true }, "No connection to the cell. What you see is old. Reconnecting…");
  fill(find("alerts"), offline, alarmBanner());
  const noteHeight = () => document.body.style.setProperty("--alerts-height", `${find("alerts").offsetHeight}px`);
  new ResizeObserver(noteHeight).observe(find("alerts"));

  onConnection((connected) => {
    offline.hidden = connected;
    document.body.dataset.connection = connected ? "live" : "lost";
    for (const controls of document.querySelectorAll(".needs-cell")) controls.disabled = !connected;
    find("connection").className = `badge ${connected ? "good" : "bad"}`;
    setText(find("connection"), connected ? "Connected" : "Offline");
  });

  onStatus(showActivity);

  if (find("sign-out")) action(find("sign-out"), signOut, READS_ONCE);
}

function showActivity({ recording, job }) {
  find("recording-badge").hidden = !recording.name;
  setText(find("recording-badge"), `Recording ${duration(recording.seconds)}`);
  if (job?.state === "done" && !find("job-badge").hidden)
    toast(`Training is done. The Train tab of ${job.pipeline} compares the models.`);
  find("job-badge").hidden = job?.state !== "running";
  if (!job) return;
  find("job-badge").href = `/pipelines/${job.pipeline}#train`;
  setText(find("job-badge"), `Training ${percent(job.step / (job.steps || 1))}`);
}

async function signOut() {
  await request(url("session"), { method: "DELETE" });
  location.assign("/signin");
}
