// The directions pressed so far, as seen from above the pad with the tip to the right.
import { colours, label, rem } from "../canvas.js";
import { tiltDeg } from "./words.js";

const RING_DEG = 15;
const ENOUGH_FRAMES = 100;

export function drawCoverage(context, width, height, coverage, direction) {
  const radius = Math.min(width / 2 - 3.2 * rem, height / 2 - 1.6 * rem);
  const step = radius / coverage.length;
  context.translate(width / 2, height / 2);
  Object.assign(context, { strokeStyle: colours.well, lineWidth: 2 });
  coverage.forEach((sectors, ring) =>
    sectors.forEach((frames, sector) => {
      const span = (2 * Math.PI) / sectors.length;
      const start = Math.PI - (sector + 0.5) * span;
      context.beginPath();
      context.arc(0, 0, (ring + 1) * step, start, start + span);
      context.arc(0, 0, ring * step, start + span, start, true);
      context.fillStyle = colours.line;
      context.fill();
      context.globalAlpha = frames && 0.15 + 0.85 * Math.min(frames / ENOUGH_FRAMES, 1);
      context.fillStyle = colours.good;
      context.fill();
      context.globalAlpha = 1;
      context.stroke();
    }),
  );
  const text = (words, x, y, align = "center") =>
    label(context, words, x, y, { colour: colours.muted, size: 0.8, align });
  text("Tip", radius + 0.5 * rem, 0, "left");
  text("Wrist", -radius - 0.5 * rem, 0, "right");
  text("E1 side", 0, -radius - 0.8 * rem);
  text("E11 side", 0, radius + 0.8 * rem);
  [2, 4].forEach((ring) => text(`${ring * RING_DEG}°`, -ring * step, 0));
  if (!direction) return;
  const [x, y] = direction;
  const reach = Math.min(tiltDeg(direction) / RING_DEG, coverage.length) * step;
  const bearing = Math.atan2(y, -x);
  context.beginPath();
  context.arc(reach * Math.cos(bearing), reach * Math.sin(bearing), 0.4 * rem, 0, 2 * Math.PI);
  context.fillStyle = colours.text;
  context.fill();
  context.stroke();
}
