// Shift figures: picks, success, cycle time and stops, for a range of time, a bin and a part.
import { command, download, Refusal } from "../api.js";
import { colours } from "../canvas.js";
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { capitalised, duration, fixed, inWords, percent } from "../format.js";
import { plot, stackedBars } from "../plot.js";
import { follow, status } from "../stream.js";
import { action, button, READS_ONCE } from "../ui.js";

const ALL_BINS = ""; // no pipeline has this name

/** Each gives its start and its end. Without an end, the range runs on until now. */
const RANGES = {
  "Last hour": (now) => [new Date(now - 3600_000)],
  "Last 8 hours": (now) => [new Date(now.setHours(now.getHours() - 8, 0, 0, 0))],
  Today: () => [midnight(0)],
  Yesterday: () => [midnight(-1), midnight(0)],
  "Last 7 days": () => [midnight(-7)],
  "Last 30 days": () => [midnight(-30)],
};

export function mountFigures(page, find) {
  const fields = find("selection").elements;
  const bins = Object.keys(status.pipelines).filter((name) => status.pipelines[name].kind === page.kind);
  const option = (value, label = value) => h("option", { value }, label);
  fill(
    fields.bin,
    bins.map((name) => option(name)),
    bins.length > 1 && option(ALL_BINS, "All bins"),
  );
  fields.bin.value = page.name;
  const showCharts = mountCharts(find);
  let open = false;

  const path = (verb) => `pipelines/${fields.bin.value || page.name}/${verb}`;
  function selection() {
    const inUtc = (field) => field.value && new Date(field.value).toISOString();
    const chosen = { from_utc: inUtc(fields.from), to_utc: inUtc(fields.to), step_s: Number(fields.step.value) };
    const all = { ...chosen, part: fields.part.value, all_bins: fields.bin.value === ALL_BINS };
    return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
  }

  const showParts = whenChanged((names) => {
    const chosen = fields.part.value;
    fill(
      fields.part,
      option("", "All parts"),
      names.map((name) => option(name)),
    );
    fields.part.value = chosen;
  });

  const reload = follow(["attempts/", "alarms", `pipelines/${page.name}`], async () => {
    if (!open) return;
    let problem = "";
    try {
      const figures = await command(path("figures"), selection());
      showParts(figures.known_parts);
      showNumbers(find, figures);
      showCharts(figures);
    } catch (error) {
      if (!(error instanceof Refusal && error.code)) throw error;
      problem = capitalised(error.message);
    }
    setText(find("figures-problem"), problem);
    find("figures").hidden = Boolean(problem);
  });

  function choose(range) {
    const [from, to] = RANGES[range](new Date());
    [fields.from.value, fields.to.value] = [from, to].map(asFieldValue);
    return reload();
  }

  const small = { look: "small.quiet", viewer: true };
  fill(
    find("ranges"),
    Object.keys(RANGES).map((range) => button(range, () => choose(range), small)),
  );
  find("selection").addEventListener("change", ({ target }) => {
    if (target === fields.bin) fields.part.value = ""; // another bin has other parts
    reload();
  });
  action(find("selection"), reload, { viewer: true });
  action(find("csv"), () => download(path("figures_csv"), selection()), READS_ONCE);
  choose("Last 8 hours");
  page.onTab("Figures", (isOpen) => {
    open = isOpen;
    reload();
  });
}

function showNumbers(find, { total, parts, step_s }) {
  setText(find("step"), duration(step_s).replace(/ 0 (s|min)$/, ""));
  const stopCount = (output) => Object.values(output.stops).reduce((sum, count) => sum + count, 0);
  const counts = (output) => [output.picked, output.failed, output.aborted].map((count) => count.toLocaleString());
  const rates = (output) => [percent(output.success_rate, 1), fixed(output.cycle_s, 1, "s"), stopCount(output)];
  const labels = ["picked", "failed", "aborted", "success", "cycle time", "stops"];
  const stat = (value, index) => h(".stat", h("strong", String(value)), h("span", labels[index]));
  fill(find("totals"), [...counts(total), ...rates(total)].map(stat));

  const rows = parts.map((each) => [each.bin, each.part, ...counts(each), ...rates(each).map(String)]);
  const headings = ["Bin", "Part", ...labels.map((label) => `>${capitalised(label)}`)];
  fill(find("by-part"), table(headings, rows, "Nothing was picked in this range."));

  const longestFirst = Object.entries(total.stopped_s).sort(([, a], [, b]) => b - a);
  const stops = longestFirst.map(([cause, seconds]) => [inWords(cause), String(total.stops[cause]), duration(seconds)]);
  fill(
    find("by-cause"),
    table(["Cause", ">Stops", ">Time stopped"], stops, "No alarm stopped the picks in this range."),
  );
}

function mountCharts(find) {
  const line = (id, y, range) =>
    plot(find(id), { series: [{ points: { show: true, size: 5 } }], y, range, time: true });
  const results = [
    { label: "Picked", stroke: colours.good },
    { label: "Failed", stroke: colours.bad },
  ];
  const showPicks = stackedBars(find("picks-chart"), { series: results, y: "Picks" });
  const showSuccess = line("success-chart", "Success, %", [0, 105]);
  const showCycles = line("cycle-chart", "Cycle time, s", (_, least, most) => [0, 1.1 * (most || 1)]);
  let showStops;
  const chartFor = whenChanged((causes) => {
    const series = causes.map((cause) => ({ label: inWords(cause) }));
    showStops = stackedBars(fill(find("stops-chart")), { series, y: "Stopped, min" });
  });

  return ({ periods, total, ended_utc }) => {
    const edges = [...periods.map((period) => period.started_utc), ended_utc].map((time) => Date.parse(time) / 1000);
    const column = (valueOf) => periods.map(valueOf);
    // The range's own ends are added without values, so that all four charts have the same axis.
    const middles = [edges[0], ...periods.map((_, index) => (edges[index] + edges[index + 1]) / 2), edges.at(-1)];
    showPicks(edges, [column((each) => each.picked), column((each) => each.failed)]);
    showSuccess([middles, [null, ...column((each) => each.success_rate && 100 * each.success_rate), null]]);
    showCycles([middles, [null, ...column((each) => each.cycle_s), null]]);
    const causes = Object.keys(total.stopped_s).sort();
    chartFor(causes);
    showStops(
      edges,
      causes.map((cause) => column((each) => (each.stopped_s[cause] ?? 0) / 60)),
    );
  };
}

function midnight(daysFromToday) {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() + daysFromToday);
}

/** The local time to the minute, as a `datetime-local` field takes it. */
function asFieldValue(date) {
  return date ? new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16) : "";
}
