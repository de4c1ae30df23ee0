// The screen in small, with targets to click by dwelling on them or with the space bar.
import { setText } from "../dom.js";
import { fixed } from "../format.js";
import { onConnection } from "../stream.js";
import { action, isOperator, showError } from "../ui.js";

const DWELL_S = 0.5;
const TARGET_RADIUS = 0.08; // of the screen's shorter side

export async function mountPad(page, find) {
  const [pad, arrow, marker, clutch] = ["pad", "arrow", "target", "clutch"].map(find);
  const [width, height] = [Number(pad.dataset.width), Number(pad.dataset.height)];
  const radius = TARGET_RADIUS * Math.min(width, height);
  let [open, result, target, score] = [false, null, null, null];
  pad.style.setProperty("--shape", width / height);
  marker.style.width = `${(200 * radius) / width}%`;

  const distance = ([x, y]) => Math.hypot(x - result.screen_px[0], y - result.screen_px[1]);

  function place({ style }, [x, y]) {
    [style.left, style.top] = [`${(100 * x) / width}%`, `${(100 * y) / height}%`];
  }

  function nextTarget() {
    const spot = () => [width, height].map((side) => 2 * radius + Math.random() * (side - 4 * radius));
    let at = spot();
    while (distance(at) < 3 * radius) at = spot();
    target = { at, shownS: result.t_s, bits: Math.log2(1 + distance(at) / (2 * radius)), enteredS: null };
    place(marker, at);
  }

  function showScore(change) {
    score = change;
    setText(find("hits"), score.hits);
    setText(find("misses"), score.misses);
    setText(find("time"), fixed(score.hits ? score.seconds / score.hits : null, 1, "s"));
    setText(find("throughput"), fixed(score.hits ? score.bits / score.seconds : null, 2, "bit/s"));
  }

  function click() {
    if (distance(target.at) > radius) return showScore({ ...score, misses: score.misses + 1 });
    const seconds = score.seconds + result.t_s - target.shownS;
    showScore({ ...score, hits: score.hits + 1, seconds, bits: score.bits + target.bits });
    nextTarget();
  }

  function reset() {
    target = null;
    showScore({ hits: 0, misses: 0, seconds: 0, bits: 0 });
  }

  function setLive(live) {
    pad.classList.toggle("cursor-idle", !live);
    if (!live) target = null;
  }

  page.onTab("Pointer", (now) => ([open, target] = [now, null]));
  onConnection((connected) => connected || setLive(false));
  page.onResult((newest) => {
    setLive(newest.status === "ok");
    if (!open || newest.status !== "ok") return;
    result = newest;
    if (!target) nextTarget();
    place(arrow, result.screen_px);
    if (clutch.ariaPressed !== String(result.clutched)) clutch.ariaPressed = result.clutched;
    target.enteredS = distance(target.at) <= radius ? (target.enteredS ?? result.t_s) : null;
    marker.classList.toggle("cursor-over", target.enteredS !== null);
    if (target.enteredS !== null && result.t_s - target.enteredS > DWELL_S) click();
  });

  // In order, or a quick tap's release could overtake its press and leave the clutch held.
  let [keyHeld, sent] = [false, Promise.resolve()];
  function holdKey(held) {
    if (held === keyHeld || !isOperator) return;
    keyHeld = held;
    sent = sent.then(() => page.command("clutch", { held })).catch(showError);
  }
  addEventListener("keydown", (event) => {
    if (!open || event.repeat || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    if (event.code === "KeyC") holdKey(true);
    if (event.code === "Space" && target && !event.target.matches("button:focus-visible")) {
      event.preventDefault();
      click();
    }
  });
  addEventListener("keyup", (event) => event.code === "KeyC" && holdKey(false));
  addEventListener("blur", () => holdKey(false));

  function showTuning({ gain, heading_deg }) {
    [find("gain").value, find("heading").value] = [gain, heading_deg];
  }
  const pressed = (button, work, options) => action(button, async () => (button.blur(), work()), options);
  pressed(find("recenter"), () => page.command("recenter"));
  pressed(clutch, () => page.command("clutch", { held: clutch.ariaPressed !== "true" }));
  pressed(find("reset"), reset, { viewer: true });
  pressed(find("align"), async () => {
    showTuning(await page.command("align"));
    return "That stroke's direction is now rightward";
  });
  action(find("gain"), async (gain) => showTuning(await page.command("tune", { gain })));
  action(find("heading"), async (heading_deg) => showTuning(await page.command("tune", { heading_deg })));
  reset();
  await page.command("tuning").then(showTuning, showError);
}
