// The chip's calibration levels, what to do about them, and its saved offsets.
import { fill, h, setText, whenChanged } from "../dom.js";
import { capitalised, dateTime } from "../format.js";
import { action, badge } from "../ui.js";

export function mountSensor(page, find) {
  const show = whenChanged((steps, savedS) => {
    fill(find("levels"), steps?.map(describe) ?? h("p.empty", `${page.device} reports no calibration now.`));
    const saved = savedS && `Saved ${dateTime(savedS)}, and given to the chip at every start.`;
    setText(find("saved"), saved ?? "None are saved yet.");
    find("restore").hidden = !savedS;
  });
  page.onHealth(({ workflow }) => show(workflow.calibration, workflow.offsets_saved_s));
  action(find("save"), () => page.command("save_offsets").then(() => "Offsets saved"));
  action(find("restore"), () => page.command("restore_offsets").then(() => "Offsets restored"));
}

function describe({ sensor, level, advice }) {
  return h(
    ".cursor-level",
    h(".row.spread", h("strong", capitalised(sensor)), badge(`${level} of 3`, advice ? "warn" : "good")),
    h("progress", { max: 3, value: level }),
    h("p.hint", advice ?? "Calibrated."),
  );
}
