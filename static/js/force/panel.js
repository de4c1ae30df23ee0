// The finger with its electrodes, and an arrow from where the force comes.
import { canvas } from "../canvas.js";
import { fixed } from "../format.js";
import { subscribe } from "../stream.js";
import { drawFinger } from "./finger.js";
import { describe } from "./words.js";

export function mount(panel) {
  let [result, electrodes, rest] = [null, null, null];
  const view = canvas(panel.stage, (context, width, height) => {
    const touched = result?.contact && rest?.length === electrodes?.length;
    const changes = electrodes?.map((count, index) => (touched ? count - rest[index] : 0));
    drawFinger(context, width, height, changes, result?.contact ? result : null);
  });

  subscribe(panel.device, (frame) => (electrodes = frame.electrodes));
  panel.onResult((newest) => {
    const unchanged = result?.status === newest.status && !result.contact && !newest.contact;
    result = newest;
    if (!unchanged) view.redraw();
    if (newest.contact) panel.readout(fixed(newest.pressure_kpa, 1, "kPa"), describe(newest.direction), "good");
    else if (newest.status === "ok") panel.readout("No touch", "", "muted");
  });
  panel.onHealth((health) => {
    rest = health.workflow?.rest?.slice(1);
    view.redraw();
  });
  panel.button("Tare", async () => {
    await panel.command("tare");
    return "Taking a new zero: keep the finger free";
  });
}
