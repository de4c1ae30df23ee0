// Collecting a finger's training data, and checking its mount.
import { canvas } from "../canvas.js";
import { fill, finder, h, setText, whenChanged } from "../dom.js";
import { capitalised, fixed, percent } from "../format.js";
import { recordButton } from "../shell/record.js";
import { onConnection, subscribe } from "../stream.js";
import { action, badge } from "../ui.js";
import { drawCoverage } from "./coverage.js";
import { describe } from "./words.js";

const COVERED_FRAMES = 20;
const FITTED = new Map([
  [true, ["Model fitted to this finger", "good"]],
  [false, ["Model fitted to another finger", "warn"]],
  [null, ["Finger not yet recognised", ""]],
]);

export function mount(page) {
  const find = finder(page.root, "force-");
  const views = [collectView(find), mountCheckView(page, find)];
  let latest = null;
  const show = (collection) => views.forEach((view) => view((latest = collection)));

  // The daemon listens to the tracker only while someone subscribes.
  const openTabs = new Set();
  let unsubscribe = null;
  for (const tab of ["Collect", "Mount"]) {
    page.onTab(tab, (open) => {
      openTabs[open ? "add" : "delete"](tab);
      unsubscribe?.();
      unsubscribe = openTabs.size ? subscribe(`${page.name}.collection`, show) : null;
    });
  }
  onConnection((connected) => connected || !latest || show({ ...latest, paired_now: null, direction: null }));

  async function measure() {
    const { paired, presses, min_presses } = (await page.command("collection")).recorded;
    if (!paired) return { amount: "no frame has the plate's pose", enough: false };
    const enough = presses >= min_presses;
    const amount = `${presses} ${presses === 1 ? "press" : "presses"}`;
    return { amount: enough ? amount : `${amount}, and ${min_presses} are needed`, enough };
  }
  const hint = "Keep the finger free for a second.";
  recordButton(find("record"), page.name, { label: "Record presses", hint, measure });
}

function collectView(find) {
  let collection = null;
  const map = canvas(find("coverage"), (context, width, height) => {
    if (collection) drawCoverage(context, width, height, collection.recorded.coverage, collection.direction);
  });
  const showFitted = whenChanged((fitted) => fill(find("fitted"), badge(...FITTED.get(fitted))));

  return (newest) => {
    collection = newest;
    const { recording, frames, paired, presses, coverage } = collection.recorded;
    const cells = coverage.flat();
    setText(find("problem"), capitalised(collection.problem ?? ""));
    setText(find("counted"), recording ? `Counted in ${recording}` : "Nothing is counted until you record");
    setText(find("paired"), percent(collection.paired_now));
    setText(find("paired-all"), percent(frames ? paired / frames : null));
    setText(find("presses"), presses);
    setText(find("covered"), `${cells.filter((count) => count >= COVERED_FRAMES).length} of ${cells.length}`);
    showFitted(collection.finger.fitted);
    map.redraw();
  };
}

function mountCheckView(page, find) {
  for (const press of ["pad", "tip"]) action(find(`check-${press}`), () => page.command("check_mount", { press }));

  const showChecks = whenChanged(([pad, tip]) => {
    for (const [press, check] of Object.entries({ pad, tip })) {
      fill(find(press), check && badge(`${fixed(check.off_deg)}° off`, check.good ? "good" : "bad"));
    }
    find("verdict").className = `notice ${tip?.good ? "good" : "bad"}`;
    fill(find("verdict"), tip && verdict(page.name, tip));
  });
  return ({ problem, direction, mount_checks }) => {
    setText(find("mount-problem"), capitalised(problem ?? ""));
    setText(find("plate"), direction ? capitalised(describe(direction)) : "–");
    showChecks(mount_checks);
  };
}

function verdict(pipeline, { good, mount_offset_deg }) {
  if (good) return "The offset agrees with both presses.";
  const setting = h("code", `mount_offset_deg = [${mount_offset_deg.map(Math.round).join(", ")}]`);
  const table = h("code", `[pipelines.${pipeline}]`);
  return ["The offset is wrong. Put ", setting, " under ", table, " in cell.toml, and restart."];
}
