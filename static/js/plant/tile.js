// One cell of the plant.
import { command } from "../api.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { duration, fixed, percent } from "../format.js";
import { badge, button, describeState } from "../ui.js";

const SHOWN_PROBLEMS = 2;
const HEALTH = {
  ok: ["Running", "good"],
  attention: ["Attention", "warn"],
  offline: ["Offline", "bad"],
  silent: ["Silent", "bad"],
  unknown: ["Unknown", ""],
};

export const isUnreachable = (cell) => cell.health === "offline" || cell.health === "silent";

export function tile() {
  const element = h("article.card.plant-cell");
  const lastHeard = h("p.muted");
  const render = whenChanged((cell, isOwn) => {
    element.dataset.health = cell.health;
    const name = cell.url ? h("a", { href: cell.url, rel: "noreferrer" }, cell.name) : cell.name;
    const title = h("h2", name, isOwn && h("span.muted", " (here)"));
    const body = isUnreachable(cell) ? lastHeardRow(cell) : figures(cell);
    fill(element, h(".row.spread", title, badge(...HEALTH[cell.health])), body);
  });

  function lastHeardRow({ key }) {
    const forget = async () => void (await command("plant/forget", { key }));
    const title = "Take it off the list. It comes back if it reports again.";
    return h(".row.spread", lastHeard, button("Forget", forget, { look: "quiet.small", title }));
  }

  function show({ heard_ago_s, time_s, uptime_s, ...cell }, isOwn) {
    render(cell, isOwn);
    setText(lastHeard, heard_ago_s == null ? "Since an unknown time" : `For ${duration(heard_ago_s)}`);
  }
  return { element, show };
}

function figures({ health, picks_per_hour, success_rate, problems, pipelines }) {
  if (health === "unknown") return [];
  const rate = h("p.muted", h("strong", fixed(picks_per_hour)), " picks/h");
  const more = problems.length - SHOWN_PROBLEMS;
  return [
    picks_per_hour == null
      ? h("p.muted", "Does not pick")
      : h(".row.spread", rate, success_rate != null && h("p.muted", `${percent(success_rate)} succeed`)),
    problems.slice(0, SHOWN_PROBLEMS).map((problem) => h("p.warn", problem)),
    more > 0 && h("p.warn", { title: problems.slice(SHOWN_PROBLEMS).join("\n") }, `and ${more} more`),
    h(".plant-pipelines", Object.entries(pipelines).map(pipeline)),
  ];
}

function pipeline([name, state]) {
  const [title, tone] = describeState(state);
  return h(`span.name.${tone || "muted"}`, { title }, name);
}
