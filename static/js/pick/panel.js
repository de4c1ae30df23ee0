// The bin with its heat map and candidates, and what the operator should do now.
import { colours } from "../canvas.js";
import { fill, h, whenChanged } from "../dom.js";
import { fixed, percent } from "../format.js";
import { decodeImage, picture } from "../picture.js";
import { subscribe } from "../stream.js";
import { liveField } from "../ui.js";
import { axis, outline, ring } from "./marks.js";

const GOOD_RATE = 0.85;
const HEAT_RGB = [30, 235, 140];
const HEAT_OPACITY = 0.7;
const VIEWS = { blocked: "Arm in view", moved: "Bin or camera moved", resized: "Other size" };

export function mount(panel) {
  const view = picture(panel.stage, draw);
  let workflow = {};

  const chooser = panel.commands.appendChild(h("select", { "aria-label": "Part in the bin" }));
  const showChosen = liveField(chooser, async (name) => {
    await panel.command("use_part", { name }, { slow: true });
    return `Picking ${name}`;
  });
  const showNames = whenChanged((names) => fill(chooser, names.map((name) => h("option", { value: name }, name))));
  panel.follow(async () => {
    const { current, parts } = await panel.command("parts");
    showNames(parts.map(({ name }) => name));
    showChosen(current);
  });

  subscribe(`${panel.name}.view`, async (message) => {
    view.show({ ...message, glow: message.heat && (await tinted(message.heat.png)) });
  });
  panel.onHealth((health) => (workflow = health.workflow));
  panel.onResult(({ status, candidates, view: seen }) => {
    if (status !== "ok") return;
    const [best] = candidates;
    const place = best?.x_mm == null ? "" : ` at ${fixed(best.x_mm)}, ${fixed(best.y_mm)} mm`;
    const angle = best?.angle_deg == null ? "" : `, ${Math.round(best.angle_deg)}°`;
    const now = VIEWS[seen] ?? (best ? `Best spot ${percent(best.score)}${place}${angle}` : "");
    const rate = workflow.success_rate;
    if (rate == null) panel.readout(best ? `${candidates.length} spots` : "No spots", now, best ? "info" : "muted");
    else panel.readout(`${percent(rate)} picked`, now, rate >= GOOD_RATE ? "good" : "warn");
  });
}

/** The grey heat map as a glow: the likelier, the more opaque. */
async function tinted(png) {
  const grey = await decodeImage(png);
  const context = new OffscreenCanvas(grey.width, grey.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(grey, 0, 0);
  const cells = context.getImageData(0, 0, grey.width, grey.height);
  for (let at = 0; at < cells.data.length; at += 4) {
    cells.data[at + 3] = cells.data[at] * HEAT_OPACITY;
    cells.data.set(HEAT_RGB, at);
  }
  context.putImageData(cells, 0, 0);
  grey.close();
  return context.canvas;
}

function draw(context, { glow, heat, margin_px, candidates }, view) {
  if (glow) {
    const [x, y, width, height] = heat.box_px;
    context.drawImage(glow, ...view.at(x - 0.5, y - 0.5), width * view.scale, height * view.scale);
  }
  if (margin_px) outline(context, view, margin_px, colours.accent, { dashed: true });
  const [best, ...others] = candidates ?? [];
  for (const each of candidates ?? []) {
    if (each.pixel_angle_deg == null) continue;
    const [colour, size] = each === best ? [colours.warn, 1.6] : [colours.text, 0.9];
    axis(context, view, each.pixel, each.pixel_angle_deg, colour, { size, pointed: each.offset_mm != null });
  }
  for (const { pixel } of others) ring(context, view, pixel, colours.text, { size: 0.28 });
  if (best) ring(context, view, best.pixel, colours.warn, { size: 0.6, text: percent(best.score) });
}
