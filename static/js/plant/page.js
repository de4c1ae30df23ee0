// Every cell on the broker, those in trouble first, and this cell's own alarms and links.
import { command } from "../api.js";
import { fill, finder, h, setText, table, whenChanged } from "../dom.js";
import { fixed } from "../format.js";
import { follow, onConnection, onStatus, onStatusOrLoss } from "../stream.js";
import { badge } from "../ui.js";
import { mountAlarms } from "./alarms.js";
import { isUnreachable, tile } from "./tile.js";

const ORDER = ["offline", "silent", "attention", "ok", "unknown"];
const LINK_NAMES = { modbus: "Modbus TCP", socket: "Cobot socket", mqtt: "MQTT", ros: "ROS" };
const LINK_STATES = {
  listening: ["Listening", "good"],
  connected: ["Connected", "good"],
  connecting: ["Connecting", "warn"],
  fault: ["Out of reach", "bad"],
  unknown: ["Unknown", ""],
};
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export function mount(main) {
  const find = finder(main, "plant-");
  const showLinks = whenChanged((links, offline) => fill(find("links"), linkTable(links, offline)));
  onStatusOrLoss((cell, offline) => showLinks(cell.links, offline));
  mountAlarms(find("alarms"));
  if (find("cells")) mountCells(find);
}

function mountCells(find) {
  const tiles = new Map();
  let plant = { cells: [] };
  const showTotals = whenChanged((totals) => fill(find("totals"), totals.map(stat)));
  const showBroker = whenChanged((up) => fill(find("broker"), up ? badge("Broker connected", "good") : null));
  const arrange = whenChanged((keys) => fill(find("cells"), keys.map((key) => tiles.get(key).element)));

  function show() {
    const wanted = find("search").value.trim().toLowerCase();
    const cells = plant.cells.filter((cell) => cell.name.toLowerCase().includes(wanted));
    cells.sort((a, b) => ORDER.indexOf(a.health) - ORDER.indexOf(b.health) || byName(a.name, b.name));
    for (const cell of cells) {
      if (!tiles.has(cell.key)) tiles.set(cell.key, tile());
      tiles.get(cell.key).show(cell, cell.key === plant.own_key);
    }
    arrange(cells.map((cell) => cell.key));
    showTotals(totals(plant));
    showBroker(plant.connected);
    find("none").hidden = cells.length > 0;
    setText(find("none"), plant.cells.length ? "No cell has such a name." : "No cell has reported yet.");
  }

  find("search").oninput = show;
  const reload = follow("plant", async () => {
    plant = await command("plant/cells");
    setText(find("notice"), plant.connected ? "" : "The broker is out of reach. The cells carry on without it.");
    show();
  });
  const reloadOnChange = whenChanged(reload);
  onStatus(({ links }) => reloadOnChange(links.mqtt.state));
  onConnection((connected) => {
    if (connected) return;
    plant = { ...plant, connected: false, cells: plant.cells.map((cell) => ({ ...cell, health: "unknown" })) };
    show();
  });
}

function totals({ cells, connected }) {
  const count = (test) => (connected ? cells.filter(test).length : null);
  const picks = connected ? Math.round(cells.reduce((sum, cell) => sum + (cell.picks_per_hour ?? 0), 0)) : null;
  return [
    ["Cells", cells.length, ""],
    ["Running", count((cell) => cell.health === "ok"), "good"],
    ["Need attention", count((cell) => cell.health === "attention"), "warn"],
    ["Offline or silent", count(isUnreachable), "bad"],
    ["Picks an hour", picks, ""],
  ];
}

function stat([label, value, tone]) {
  return h(".stat", h(`strong.${value ? tone : ""}`, value?.toLocaleString() ?? fixed(null)), h("span", label));
}

function linkTable(links, offline) {
  const rows = Object.entries(links).map(([name, link]) => [
    LINK_NAMES[name],
    badge(...LINK_STATES[offline ? "unknown" : link.state]),
    link.address,
    link.clients ? [...new Set(link.clients)].join(", ") || "None" : "",
    fixed(link.requests ?? link.sent),
    h("span.muted", link.last_error ?? ""),
  ]);
  const headings = ["Link", "State", "Address", "Clients", ">Messages", "Last problem"];
  return table(headings, rows, "Only REST. Add Modbus, the cobot socket, MQTT or ROS under [links] in cell.toml.");
}
