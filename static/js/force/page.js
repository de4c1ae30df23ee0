// Collecting a finger's training data, and checking its mount.
import { canvas } from "../canvas.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { capitalised, fixed, percent } from "../format.js";
import { recordButton } from "../shell/record.js";
import { action, badge } from "../ui.js";
import { drawCoverage } from "./coverage.js";
import { describe } from "./words.js";

const POLL_MS = 200;
const COVERED_FRAMES = 20;
const FITTED = new Map([
  [true, ["Model fitted to this finger", "good"]],
  [false, ["Model fitted to another finger", "warn"]],
  [null, ["Finger not yet recognised", ""]],
]);

export function mount(page) {
  const part = (name) => page.root.querySelector(`#force-${name}`);
  mountCollection(page, part);
  recordButton(part("record"), page.name, { label: "Record presses", hint: "Keep the finger free for a second." });
  mountGuidedPresses(page, part);
}

function mountCollection(page, part) {
  let collection = null;
  const open = { Collect: false, Mount: false };
  const map = canvas(part("coverage"), (context, width, height) => {
    if (collection) drawCoverage(context, width, height, collection.coverage, collection.direction);
  });
  const showFitted = whenChanged((fitted) => fill(part("fitted"), badge(...FITTED.get(fitted))));

  function show() {
    const { frames, paired, paired_now, presses, coverage, direction, problem, finger } = collection;
    const cells = coverage.flat();
    for (const name of ["problem", "mount-problem"]) setText(part(name), capitalised(problem ?? ""));
    setText(part("plate"), direction ? capitalised(describe(direction)) : "–");
    setText(part("paired"), percent(paired_now));
    setText(part("paired-all"), percent(frames ? paired / frames : null));
    setText(part("presses"), presses);
    setText(part("covered"), `${cells.filter((count) => count >= COVERED_FRAMES).length} of ${cells.length}`);
    showFitted(finger.fitted);
    map.redraw();
  }

  // Asking is also what keeps the daemon listening to the tracker.
  async function poll() {
    if (Object.values(open).includes(true) && !document.hidden) {
      const lost = (error) => collection && { ...collection, paired_now: null, direction: null, problem: error.message };
      collection = await page.command("collection").catch(lost);
      if (collection) show();
    }
    setTimeout(poll, POLL_MS);
  }

  for (const tab in open) page.onTab(tab, (now) => (open[tab] = now));
  action(part("reset"), () => page.command("reset_collection").then(() => {}));
  poll();
}

function mountGuidedPresses(page, part) {
  for (const press of ["pad", "tip"]) {
    action(part(`check-${press}`), async () => {
      for (const outdated of [press, "tip", "verdict"]) fill(part(outdated)); // the tip is judged by the pad
      const { off_deg, good, mount_offset_deg } = await page.command("check_mount", { press });
      fill(part(press), badge(`${fixed(off_deg)}° off`, good ? "good" : "bad"));
      if (!mount_offset_deg) return;
      const setting = h("code", `mount_offset_deg = [${mount_offset_deg.map(Math.round).join(", ")}]`);
      const table = h("code", `[pipelines.${page.name}]`);
      const advice = ["The offset is wrong. Put ", setting, " under ", table, " in cell.toml, and restart."];
      part("verdict").className = `notice ${good ? "good" : "bad"}`;
      fill(part("verdict"), good ? "The offset agrees with both presses." : advice);
    });
  }
}
