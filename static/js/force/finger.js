// Draws a BioTac: from above its pad with the tip to the right, and beneath that from its side. Lengths are in mm.
import { colours, label, rem } from "../canvas.js";

// Along the finger toward the tip, and across it. Electrodes 11-16 mirror 1-6; the sides are unrolled a little.
const SIDE = [[1, 5.3], [-2.7, 3.2], [-6.2, 3.2], [-8.2, 5.7], [-10.4, 3.2], [-13.4, 5.3]];
const TIP = [[6, 0], [3.6, -2.1], [3.6, 2.1], [1.1, 0]];
const MIDDLE = [[-2.8, 0], [-9.8, 0], [-13.6, 0]];
const PLACES = [...SIDE.map(([x, y]) => [x, -y]), ...TIP, ...SIDE, ...MIDDLE];
// An SP's layout is not published, so its electrodes are shown in numbered order.
const SP_PLACES = Array.from({ length: 24 }, (_, at) => [-13.5 + (at % 6) * 3.4, Math.floor(at / 6) * 3.4 - 5.1]);
const [WRIST, CENTRE, RADIUS, DOT] = [-17, 1.4, 7.8, 1.3];
const FULL_COUNTS = 450;
const FULL_KPA = 22;

function outline(context, trace, touched) {
  context.beginPath();
  trace();
  context.closePath();
  Object.assign(context, { fillStyle: colours.card, strokeStyle: touched ? colours.muted : colours.line });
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

function electrodes(context, changes, scale) {
  (changes?.length === SP_PLACES.length ? SP_PLACES : PLACES).forEach(([along, across], index) => {
    const [x, y, change] = [along * scale, across * scale, changes?.[index] ?? 0];
    context.beginPath();
    context.arc(x, y, DOT * scale, 0, 2 * Math.PI);
    context.fillStyle = colours.line;
    context.fill();
    context.globalAlpha = Math.min(Math.abs(change) / FULL_COUNTS, 1) ** 0.6;
    context.fillStyle = change < 0 ? colours.warn : colours.accent;
    context.fill();
    context.globalAlpha = 1;
    const size = (1.15 * scale) / rem;
    if (size > 0.55) label(context, index + 1, x, y, { size: Math.min(size, 0.9), align: "center" });
  });
}

function fromAbove(context, scale, changes, touch) {
  outline(context, () => {
    context.moveTo(WRIST * scale, -RADIUS * scale);
    context.arc(CENTRE * scale, 0, RADIUS * scale, -Math.PI / 2, Math.PI / 2);
    context.lineTo(WRIST * scale, RADIUS * scale);
  }, touch);
  electrodes(context, changes, scale);
  if (!touch) return;
  const [dx, dy] = [-touch.direction[0], touch.direction[1]];
  const at = [(-1 + dx * 6) * scale, dy * 5 * scale];
  if (Math.hypot(dx, dy) > 0.05) arrow(context, at, [dx * 9 * scale, dy * 9 * scale], thickness(touch) * scale);
}

function fromTheSide(context, scale, touch) {
  const radius = 6.4 * scale;
  outline(context, () => {
    context.moveTo(-11 * scale, -radius);
    context.arc(0, 0, radius, -Math.PI / 2, 0.25);
    context.lineTo(-11 * scale, radius * Math.sin(0.25));
  }, touch);
  if (!touch) return;
  const [dx, dy] = [-touch.direction[0], -touch.direction[2]];
  const angle = Math.atan2(-Math.abs(dy), Math.max(dx, 0));
  const at = [radius * Math.cos(angle) + Math.min(dx, 0) * 10 * scale, radius * Math.sin(angle)];
  arrow(context, at, [dx * 8 * scale, dy * 8 * scale], thickness(touch) * scale);
}

function thickness(touch) {
  return 0.7 + 0.7 * Math.min(touch.pressure_kpa / FULL_KPA, 1);
}

/** `changes` are the electrodes' counts from rest, and `touch` is a result with contact, or null. */
export function drawFinger(context, width, height, changes, touch) {
  const both = width > 1.55 * height;
  const scale = Math.min(width / (both ? 57 : 33), (height - 1.6 * rem) / 22);
  const [middle, level] = [width / 2, (height - 1.2 * rem) / 2];
  const caption = (text, x) => label(context, text, x, height - rem, { colour: colours.muted, size: 0.75, align: "center" });
  context.save();
  context.translate(middle + (both ? -9.5 : 2.5) * scale, level);
  fromAbove(context, scale, changes, touch);
  if (both) {
    context.translate(23.5 * scale, 6 * scale);
    fromTheSide(context, scale, touch);
  }
  context.restore();
  caption("Pad", middle - (both ? 13.5 : 1.5) * scale);
  if (both) caption("Side", middle + 12 * scale);
}
