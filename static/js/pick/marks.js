// What the panel and the wizard draw on the camera's picture.
import { edgedStroke, label, rem } from "../canvas.js";

export function outline(context, { at }, pixels, colour, { dashed = false, closed = true } = {}) {
  context.beginPath();
  for (const pixel of pixels) context.lineTo(...at(...pixel));
  if (closed) context.closePath();
  context.setLineDash(dashed ? [0.4 * rem, 0.35 * rem] : []);
  Object.assign(context, { strokeStyle: colour, lineWidth: 0.11 * rem });
  context.stroke();
  context.setLineDash([]);
}

/** A line through the pixel along the part. With `pointed`, an arrow from it, as a taught part has a front. */
export function axis(context, { at }, pixel, angleDeg, colour, { size = 1, pointed = false } = {}) {
  const along = (from, length, turnDeg = 0) => {
    const radians = ((angleDeg + turnDeg) * Math.PI) / 180;
    return [from[0] + length * rem * Math.cos(radians), from[1] + length * rem * Math.sin(radians)];
  };
  const middle = at(...pixel);
  const tip = along(middle, size);
  context.beginPath();
  context.moveTo(...along(middle, pointed ? 0 : -size));
  context.lineTo(...tip);
  for (const turnDeg of pointed ? [-150, 150] : []) {
    context.moveTo(...tip);
    context.lineTo(...along(tip, 0.3 * size, turnDeg));
  }
  edgedStroke(context, colour, 0.1);
}

export function ring(context, { at }, pixel, colour, { size = 0.45, text = "" } = {}) {
  const [x, y] = at(...pixel);
  context.beginPath();
  context.arc(x, y, size * rem, 0, 2 * Math.PI);
  context.moveTo(x + 1, y);
  context.arc(x, y, 1, 0, 2 * Math.PI);
  edgedStroke(context, colour, 0.13);
  if (text) label(context, text, x + (size + 0.3) * rem, y, { colour });
}
