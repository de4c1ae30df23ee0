// The cell at a glance: every device's health, and a live panel for each pipeline.
import { fill, h, setText } from "../dom.js";
import { fixed } from "../format.js";
import { deviceFacts, deviceHealth, errorCounts } from "../shell/health.js";
import { mountPanel } from "../shell/panel.js";
import { onStatusOrLoss, status } from "../stream.js";
import { button, describeState, openDialog } from "../ui.js";

export async function mount(main) {
  main.querySelector("#devices").append(...Object.keys(status.devices).map(deviceCard));
  const names = Object.keys(status.pipelines).filter((name) => !name.includes(".")); // companions share a panel
  main.dataset.layout = layoutFor(names.map((name) => status.pipelines[name].kind));
  await Promise.all(names.map((name) => mountPanel(main.querySelector("#panels"), name)));
}

/** One of the layouts of overview.css, for panels of these kinds. */
function layoutFor(kinds) {
  if (new Set(kinds).size === 1) return "alike";
  return kinds.length === 5 ? "tiles" : "mixed";
}

function deviceCard(name) {
  const [rate, note] = [h("span.rate"), h("span.note")];
  const card = h("button", { "data-device": name, onclick: () => showDetails(name) }, h("strong", name), rate, note);
  onStatusOrLoss((cell, offline) => {
    const device = deviceHealth(cell, name, offline);
    const [words, tone] = describeState(device.state);
    card.className = `device ${tone}`;
    card.dataset.state = device.state;
    setText(rate, device.state === "streaming" ? fixed(device.rate_hz, 0, "Hz") : words);
    setText(
      note,
      device.state === "fault" ? device.last_error : `${device.driver} · ${errorCounts(device) || "no errors"}`,
    );
  });
  return card;
}

function showDetails(name) {
  const details = h("div");
  const close = button("Close", () => dialog.close(), { viewer: true });
  const dialog = openDialog(h("h2", name), details, h(".row.end", close));
  const stopShowing = onStatusOrLoss((cell, offline) => fill(details, deviceFacts(deviceHealth(cell, name, offline))));
  dialog.addEventListener("close", stopShowing);
}
