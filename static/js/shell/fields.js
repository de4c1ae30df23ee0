// The panel of a kind that has no script of its own: each field of the newest result, and the first as the readout.
import { nextFrame } from "../canvas.js";
import { facts, fill, h } from "../dom.js";
import { inWords, rounded } from "../format.js";

const COMMON = new Set(["topic", "seq", "t_s", "model", "status", "detail", "frame"]);

export function mount(panel) {
  const list = panel.stage.appendChild(h(".fields"));
  let fields = [];
  const draw = () => fill(list, facts(Object.fromEntries(fields)));
  panel.onResult((result) => {
    if (result.status !== "ok") return;
    const own = Object.entries(result).filter(([key]) => !COMMON.has(key));
    fields = own.map(([key, value]) => [inWords(key), asText(value)]);
    if (fields.length) panel.readout(fields[0][1], fields[0][0]);
    nextFrame(draw);
  });
}

function asText(value) {
  if (value === null) return "–";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : rounded(value);
  if (typeof value === "object") return Object.values(value).map(asText).join(", ");
  return value;
}
