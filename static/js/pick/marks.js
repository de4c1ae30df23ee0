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

export function ring(context, { at }, pixel, colour, { size = 0.45, text = "" } = {}) {
  const [x, y] = at(...pixel);
  context.beginPath();
  context.arc(x, y, size * rem, 0, 2 * Math.PI);
  context.moveTo(x + 1, y);
  context.arc(x, y, 1, 0, 2 * Math.PI);
  edgedStroke(context, colour, 0.13);
  if (text) label(context, text, x + (size + 0.3) * rem, y, { colour });
}
