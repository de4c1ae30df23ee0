// Draws a BioTac: from above its pad, and where there is room from its side too. Lengths are in mm.
import { colours, label, rem } from "../canvas.js";

// Along the finger toward the tip, and across it. Electrodes 11-16 mirror 1-6; the sides are unrolled a little.
const SIDE = [[1, 5.3], [-2.7, 3.2], [-6.2, 3.2], [-8.2, 5.7], [-10.4, 3.2], [-13.4, 5.3]];
const TIP = [[6, 0], [3.6, -2.1], [3.6, 2.1], [1.1, 0]];
const MIDDLE = [[-2.8, 0], [-9.8, 0], [-13.6, 0]];
const PLACES = [...SIDE.map(([x, y]) => [x, -y]), ...TIP, ...SIDE, ...MIDDLE];
// An SP's layout is not published, so its electrodes are shown in numbered order.
const SP_PLACES = Array.from({ length: 24 }, (_, at) => [-13.5 + (at % 6) * 3.4, Math.floor(at / 6) * 3.4 - 5.1]);
const [WRIST, CENTRE, RADIUS, DOT] = [-17, 1.4, 7.8, 1.3];
const FULL_COUNTS = 300;
const FULL_KPA = 22;

function outline(context, trace, touched) {
  context.beginPath();
  trace();
  context.closePath();
  Object.assign(context, { fillStyle: colours.card, strokeStyle: touched ? colours.text : colours.muted });
  context.lineWidth = 0.18 * rem;
  context.fill();
  context.stroke();
}

function arrow(context, [x, y], [dx, dy], width) {
  const length = Math.hypot(dx, dy);
  const head = Math.min(width * 2.2, length);
  context.save();
  context.translate(x, y);
  context.rotate(Math.atan2(dy, dx));
  context.beginPath();
  const half = [[0, 0], [head, width * 1.3], [head, width / 2], [length, width / 2]];
  [...half, ...half.map(([a, b]) => [a, -b]).reverse()].forEach((point) => context.lineTo(...point));
  Object.assign(context, { fillStyle: colours.good, strokeStyle: colours.well, lineJoin: "round" });
  context.lineWidth = width * 0.45;
  context.stroke();
  context.fill();
  context.restore();
}

function electrodes(context, changes, scale, turn) {
  (changes?.length === SP_PLACES.length ? SP_PLACES : PLACES).forEach(([along, across], index) => {
    const change = changes?.[index] ?? 0;
    context.save();
    context.translate(along * scale, across * scale);
    context.rotate(-turn);
    context.beginPath();
    context.arc(0, 0, DOT * scale, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colours.muted, globalAlpha: 0.35 });
    context.fill();
    context.globalAlpha = Math.min(Math.abs(change) / FULL_COUNTS, 1) ** 0.6;
    context.fillStyle = change < 0 ? colours.warn : colours.accent;
    context.fill();
    context.globalAlpha = 1;
    const size = (1.15 * scale) / rem;
    if (size > 0.55) label(context, index + 1, 0, 0, { size: Math.min(size, 0.9), align: "center" });
    context.restore();
  });
}

function fromAbove(context, scale, turn, changes, touch) {
  context.rotate(turn);
  outline(context, () => {
    context.moveTo(WRIST * scale, -RADIUS * scale);
    context.arc(CENTRE * scale, 0, RADIUS * scale, -Math.PI / 2, Math.PI / 2);
    context.lineTo(WRIST * scale, RADIUS * scale);
  }, touch);
  electrodes(context, changes, scale, turn);
  if (!touch) return;
  const [dx, dy] = [-touch.direction[0], touch.direction[1]];
  const at = [(-1 + dx * 6) * scale, dy * 5 * scale];
  context.beginPath();
  context.arc(...at, 1.6 * thickness(touch) * scale, 0, 2 * Math.PI); // all that shows of a touch from straight above
  context.strokeStyle = colours.good;
  context.stroke();
  arrow(context, at, [dx * 9 * scale, dy * 9 * scale], thickness(touch) * scale * Math.min(4 * Math.hypot(dx, dy), 1));
}

function fromTheSide(context, scale, touch) {
  const radius = 6.4 * scale;
  outline(context, () => {
    context.moveTo(-11 * scale, -radius);
    context.arc(0, 0, radius, -Math.PI / 2, 0.25);
    context.lineTo(-11 * scale, radius * Math.sin(0.25));
  }, touch);
  label(context, "Side", -3 * scale, -2.3 * scale, { colour: colours.muted, size: 0.8, align: "center" });
  if (!touch) return;
  const [dx, dy] = [-touch.direction[0], -touch.direction[2]];
  const angle = Math.atan2(-Math.abs(dy), Math.max(dx, 0));
  const at = [radius * Math.cos(angle) + Math.min(dx, 0) * 10 * scale, radius * Math.sin(angle)];
  arrow(context, at, [dx * 8 * scale, dy * 8 * scale], thickness(touch) * scale);
}

function thickness(touch) {
  return 0.7 + 0.7 * Math.min(touch.pressure_kpa / FULL_KPA, 1);
}

/** Where each view's origin lies, in mm from the middle of the stage, for a wide, a tall and a small stage. */
function arrange(width, height) {
  if (width > 1.5 * height) return { size: [48, 20], pad: [-5, 0], side: [13.5, 5], sideScale: 0.65 };
  if (height > 1.5 * width) return { size: [26, 52], pad: [0, -11], side: [0.5, 22], sideScale: 1, upright: true };
  return { size: [33, 21], pad: [2.5, 0] };
}

/** `changes` are the electrodes' counts from rest, and `touch` is a result with contact, or null. */
export function drawFinger(context, width, height, changes, touch) {
  const { size, pad, side, sideScale, upright } = arrange(width, height);
  const scale = Math.min(width / size[0], height / size[1]);
  const moveTo = ([x, y]) => context.translate(width / 2 + x * scale, height / 2 + y * scale);
  context.save();
  moveTo(pad);
  fromAbove(context, scale, upright ? -Math.PI / 2 : 0, changes, touch);
  context.restore();
  if (!side) return;
  moveTo(side);
  fromTheSide(context, scale * sideScale, touch);
}
