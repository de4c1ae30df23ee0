// Canvases that fill their parent, and are drawn only while they are visible and have new data.
import { h } from "./dom.js";

const FRAME_MS = 50; // the edge PC has two cores, and the robot needs them more
const MAX_PIXEL_RATIO = 2;

const theme = getComputedStyle(document.documentElement);
const COLOURS = ["text", "muted", "line", "well", "card", "accent", "good", "warn", "bad"];

export const colours = Object.fromEntries(COLOURS.map((name) => [name, theme.getPropertyValue(`--${name}`)]));
export const palette = ["#45c4f5", "#ffb547", "#4ade9b", "#f978b6", "#b197fc", "#f4e560", "#ff8a65", "#8fe3de"];

/** The page's unit of size in pixels. It grows with the screen, so measure lines and marks in it. */
export let rem = parseFloat(theme.fontSize);
addEventListener("resize", () => (rem = parseFloat(theme.fontSize)));

export function font(sizeRem = 1, weight = 500) {
  return `${weight} ${sizeRem * rem}px ${theme.fontFamily}`;
}

const pendingDraws = new Set();

/** Call `draw` once with the next frame, however often this is called until then. */
export function nextFrame(draw) {
  const waitMs = FRAME_MS - (performance.now() % FRAME_MS);
  if (!pendingDraws.size) setTimeout(() => requestAnimationFrame(drawPending), waitMs);
  pendingDraws.add(draw);
}

function drawPending() {
  const draws = [...pendingDraws];
  pendingDraws.clear();
  draws.forEach((draw) => queueMicrotask(draw)); // so that one that throws does not stop the rest
}

/** `draw(context, width, height)` starts from a clear canvas, and works in CSS pixels. */
export function canvas(parent, draw) {
  const element = parent.appendChild(h("canvas.fill"));
  const context = element.getContext("2d");
  let [width, height, visible] = [0, 0, false];

  function paint() {
    if (!visible || !width || !height) return;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const [columns, rows] = [Math.round(width * ratio), Math.round(height * ratio)];
    if (element.width !== columns || element.height !== rows) [element.width, element.height] = [columns, rows];
    context.reset();
    context.scale(ratio, ratio);
    draw(context, width, height);
  }

  const redraw = () => nextFrame(paint);
  new ResizeObserver(([entry]) => {
    ({ width, height } = entry.contentRect);
    redraw();
  }).observe(element);
  new IntersectionObserver((entries) => {
    visible = entries.at(-1).isIntersecting;
    redraw();
  }).observe(element);
  return { element, redraw };
}

/** Stroke the current path with a dark edge, which shows on any picture. */
export function edgedStroke(context, colour, widthRem) {
  Object.assign(context, { strokeStyle: colours.well, lineWidth: (widthRem + 0.14) * rem }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: widthRem * rem }).stroke();
}

/** Text with a dark edge, which reads on any picture. */
export function label(context, text, x, y, { colour = colours.text, size = 0.9, align = "left" } = {}) {
  context.save();
  Object.assign(context, { font: font(size, 600), textAlign: align, textBaseline: "middle", lineJoin: "round" });
  Object.assign(context, { strokeStyle: colours.well, lineWidth: rem * size * 0.25, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
  context.restore();
}
