// The screen in small, with targets to click by dwelling on them, by a tap on the device or with the space bar.
import { setText } from "../dom.js";
import { fixed } from "../format.js";
import { hold, onConnection } from "../stream.js";
import { action, isOperator, liveField } from "../ui.js";

const DWELL_S = 0.5;
const TARGET_RADIUS = 0.08; // of the screen's shorter side

export function mountPad(page, find) {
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
    const tapped = target && newest.clicks > result.clicks;
    result = newest;
    if (!target) nextTarget();
    place(arrow, result.screen_px);
    if (clutch.ariaPressed !== String(result.clutched)) clutch.ariaPressed = result.clutched;
    target.enteredS = distance(target.at) <= radius ? (target.enteredS ?? result.t_s) : null;
    marker.classList.toggle("cursor-over", target.enteredS !== null);
    if (tapped || (target.enteredS !== null && result.t_s - target.enteredS > DWELL_S)) click();
  });

  // The key and the button hold the clutch over a connection, so it ends with this page.
  let [letGo, keyHeld] = [null, false];
  function holdClutch(held) {
    letGo?.();
    letGo = held ? hold(`pipelines/${page.name}/clutch`) : null;
  }
  function holdKey(held) {
    if (held !== keyHeld && isOperator) holdClutch((keyHeld = held));
  }
  async function toggleClutch() {
    const held = clutch.ariaPressed === "true";
    holdClutch(!held);
    if (held) await page.command("clutch", { held: false }); // someone else may be holding it
  }
  addEventListener("keydown", (event) => {
    if (!open || event.repeat || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    if (document.body.dataset.connection === "lost") return;
    if (event.code === "KeyC") holdKey(true);
    if (event.code === "Space" && target && !event.target.matches("button:focus-visible")) {
      event.preventDefault();
      click();
    }
  });
  addEventListener("keyup", (event) => event.code === "KeyC" && holdKey(false));
  addEventListener("blur", () => holdKey(false));

  const showGain = liveField(find("gain"), (gain) => page.command("tune", { gain }));
  const showHeading = liveField(find("heading"), (heading_deg) => page.command("tune", { heading_deg }));
  const showMode = liveField(find("mode"), (mode) => {
    find("mode").blur(); // or the space bar would open it again
    return page.command("tune", { mode });
  });
  let shownMode = null;
  page.follow(async () => {
    const { mode, gain, heading_deg } = await page.command("tuning");
    if (mode !== shownMode) reset(); // a score belongs to one mode
    showMode((shownMode = mode));
    for (const each of page.root.querySelectorAll("[data-cursor-mode]")) each.hidden = each.dataset.cursorMode !== mode;
    showGain(gain);
    showHeading(heading_deg);
  });

  // A button gives up the focus, or the space bar would press it again.
  function pressed(button, work, options) {
    button.addEventListener("click", () => button.blur());
    action(button, work, options);
  }
  pressed(find("recenter"), () => page.command("recenter"));
  pressed(clutch, toggleClutch);
  pressed(find("reset"), reset, { viewer: true });
  pressed(find("align"), () => page.command("align").then(() => "That stroke's direction is now rightward"));
  pressed(find("align-upward"), () => page.command("align").then(() => "That tilt is now upward"));
  reset();
}
