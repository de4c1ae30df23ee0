// How the picks are going: the success rate over time, the drift, a gallery of attempts, and the refusals.
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { fixed, percent } from "../format.js";
import { plot } from "../plot.js";
import { follow } from "../stream.js";
import { action, button, READS_ONCE } from "../ui.js";
import { describeResult, localTime, showPick, showRefusal, tileImage } from "./lookup.js";

const GALLERY_SIZE = 40;
const REFUSALS = 8;
const HISTORY_EVERY = 5; // attempts

export function mountPicking(page, find) {
  const series = [{ label: "Success", points: { show: true, size: 5 } }];
  const showRates = plot(find("rates"), { series, x: "Attempts", y: "Success, %", range: [0, 105] });
  let [open, workflow] = [false, {}];

  const reloadRates = follow([], async () => {
    if (!open) return;
    const { rates } = await page.command("history");
    showRates([rates.map((point) => point.attempts), rates.map((point) => 100 * point.rate)]);
  });
  const reloadRatesOnChange = whenChanged(reloadRates);
  const showNewestAttempts = mountGallery(page, find);

  const showDrift = whenChanged((drift, correction) => {
    const offset = (x, y) => `${fixed(x, 1)} mm in x and ${fixed(y, 1)} mm in y`;
    let finding = "It shows once there are at least eight successes and eight failures among the latest attempts.";
    if (drift) finding = `The last ${drift.attempts} attempts show no drift beyond chance.`;
    if (drift?.convincing) finding = `The cup lands ${offset(drift.x_mm, drift.y_mm)} from its aim.`;
    const correct = async () => (await page.command("correct_drift")) && "The aim is corrected";
    fill(
      find("drift"),
      h(`p.grow.${drift?.convincing ? "warn" : "muted"}`, finding),
      correction?.some(Boolean) && h("p.muted", `Aims are shifted by ${offset(...correction)}.`),
      drift?.convincing && button("Correct the aim", correct, { look: "primary" }),
    );
  });

  function refresh() {
    if (!open || !workflow.part) return;
    find("to-calibrate").hidden = workflow.calibrated;
    setText(find("part"), workflow.part);
    setText(find("rate"), percent(workflow.success_rate));
    setText(find("rate-over"), workflow.rate_over ? `of the last ${workflow.rate_over} succeeded` : "succeeded");
    setText(find("lag"), fixed(workflow.camera_lag_s, 1, "s"));
    setText(find("attempts"), workflow.attempts.toLocaleString());
    showDrift(workflow.drift, workflow.correction_mm);
    reloadRatesOnChange(workflow.part, Math.ceil(workflow.attempts / HISTORY_EVERY));
  }

  action(find("lookup"), ({ pick_id }) => showPick(page, pick_id), READS_ONCE);
  mountRefusals(page, find);
  page.onHealth((health) => {
    if (health.workflow.part !== workflow.part) showNewestAttempts();
    workflow = health.workflow;
    refresh();
  });
  page.onTab("Picking", (isOpen) => {
    open = isOpen;
    reloadRates();
    refresh();
  });
}

/** Gives the function that turns to the newest attempts. */
function mountGallery(page, find) {
  const show = whenChanged((attempts) => {
    const shown = new Map([...find("gallery").children].map((figure) => [figure.dataset.key, figure]));
    const figures = attempts.map((attempt) => shown.get(keyOf(attempt)) ?? tile(page, attempt));
    fill(find("gallery"), figures.length ? figures : h("p.empty", "No attempts here. They appear as the robot picks."));
  });
  const showNewest = pagedList(page, {
    subjects: [`attempts/${page.name}`, `pipelines/${page.name}`],
    size: GALLERY_SIZE,
    read: async (range) =>
      (await page.command("attempts", { ...range, result: find("filter").value || null })).attempts,
    show,
    newest: find("newest"),
    older: find("older"),
  });
  find("filter").addEventListener("change", showNewest);
  return showNewest;
}

const keyOf = ({ id, result, set_aside }) => [id, result, set_aside].join();

function tile(page, attempt) {
  const [word, tone] = describeResult(attempt);
  return h(
    `figure.${attempt.set_aside ? "warn" : tone}`,
    { "data-key": keyOf(attempt) },
    action(h("button", tileImage(page, attempt)), () => showPick(page, attempt.id), READS_ONCE),
    h("figcaption", attempt.set_aside ? "Set aside" : word, h("span.muted", percent(attempt.score))),
  );
}

function mountRefusals(page, find) {
  const show = whenChanged((refusals) => {
    const rows = refusals.map(({ id, time_utc, status, detail, count }) => [
      localTime(time_utc),
      [h("strong", status), ` ${detail ?? ""}`],
      count.toLocaleString(),
      button("Show", () => showRefusal(page, id), { look: "small.quiet", ...READS_ONCE }),
    ]);
    fill(find("refusals"), table(["When", "Answer", ">Calls", ">"], rows, "No call has been refused."));
  });
  pagedList(page, {
    subjects: `refusals/${page.name}`,
    size: REFUSALS,
    read: async (range) => (await page.command("refusals", range)).refusals,
    show,
    newest: find("refusals-newest"),
    older: find("refusals-older"),
  });
}

/**
 * Keeps `size` rows up to date while the tab is open, with the buttons `newest` and `older` to turn the pages.
 * Gives the function that turns to the newest.
 */
function pagedList(page, { subjects, size, read, show, newest, older }) {
  let [open, beforeId, oldestId] = [false, undefined, undefined];
  const reload = follow(subjects, async () => {
    if (!open) return;
    const rows = await read({ limit: size + 1, before_id: beforeId }); // one more tells whether older ones exist
    show(rows.slice(0, size));
    oldestId = rows[size - 1]?.id;
    older.disabled = rows.length <= size;
    newest.disabled = !beforeId;
  });

  function turnTo(id) {
    beforeId = id;
    return reload();
  }

  const showNewest = () => turnTo(undefined);
  action(newest, showNewest, { viewer: true });
  action(older, () => turnTo(oldestId), { viewer: true });
  page.onTab("Picking", (isOpen) => {
    open = isOpen;
    reload();
  });
  return showNewest;
}
