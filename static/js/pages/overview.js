// The cell at a glance: every device's health, and a live panel for each pipeline.
import { fill, h, whenChanged } from "../dom.js";
import { fixed } from "../format.js";
import { mountPanel } from "../shell/panel.js";
import { onStatus, status } from "../stream.js";
import { describeState } from "../ui.js";

export async function mount(main) {
  for (const name of Object.keys(status.devices)) main.querySelector("#devices").append(deviceCard(name));
  const names = Object.keys(status.pipelines).filter((name) => !name.includes("."));
  const panels = main.querySelector("#panels");
  panels.dataset.count = names.length;
  await Promise.all(names.map((name) => mountPanel(panels, name)));
}

function deviceCard(name) {
  const card = h(".device", { "data-device": name });
  const show = whenChanged((state, rate, note) => {
    const [words, tone] = describeState(state);
    Object.assign(card, { className: `device ${tone}`, title: note });
    card.dataset.state = state;
    fill(card, h("strong", name), h("span.rate", state === "streaming" ? rate : words), h("span.note", note));
  });
  onStatus(({ devices: { [name]: device } }) => show(device.state, fixed(device.rate_hz, 0, "Hz"), noteOn(device)));
  return card;
}

function noteOn({ state, last_error, driver, errors }) {
  if (state === "fault") return last_error;
  const counts = Object.entries(errors).map(([kind, count]) => `${kind.replaceAll("_", " ")} ${count}`);
  return [driver, ...(counts.length ? counts : ["no errors"])].join(" · ");
}
