// How the picks are going: the success rate over time, the drift, and a gallery of attempts.
import { facts, fill, h, setText, whenChanged } from "../dom.js";
import { dateTime, fixed, percent } from "../format.js";
import { plot } from "../plot.js";
import { follow } from "../stream.js";
import { action, button, openDialog } from "../ui.js";

const LOOKS = { success: ["Picked", "good"], fail: ["Failed", "bad"], aborted: ["Aborted", "muted"] };
const WAYS = { best: "the best spot", beside: "exploring", random: "a random spot" };
const PAGE_SIZE = 40;
const HISTORY_EVERY = 5; // attempts

export function mountPicking(page, find) {
  const series = [{ label: "Success", points: { show: true, size: 5 } }];
  const showRates = plot(find("rates"), { series, x: "Attempts", y: "Success, %", range: [0, 105] });
  let [open, workflow, before, oldest] = [false, {}, null, null];

  const loadHistory = whenChanged(async () => {
    const { rates } = await page.command("history");
    showRates([rates.map((point) => point.attempts), rates.map((point) => 100 * point.rate)]);
  });

  const showGallery = whenChanged((attempts) => {
    const shown = new Map([...find("gallery").children].map((figure) => [figure.dataset.key, figure]));
    const figures = attempts.map((attempt) => shown.get(keyOf(attempt)) ?? tile(page, attempt));
    fill(find("gallery"), figures.length ? figures : h("p.empty", "No attempts here. They appear as the robot picks."));
  });

  const reloadGallery = follow([`attempts/${page.name}`, `pipelines/${page.name}`], async () => {
    if (!open) return;
    const wanted = { result: find("filter").value || null, limit: PAGE_SIZE + 1, ...(before && { before_id: before }) };
    const { attempts } = await page.command("attempts", wanted);
    showGallery(attempts.slice(0, PAGE_SIZE));
    oldest = attempts[PAGE_SIZE - 1]?.id;
    find("older").disabled = attempts.length <= PAGE_SIZE;
    find("newest").disabled = !before;
  });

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
    loadHistory(workflow.part, Math.ceil(workflow.attempts / HISTORY_EVERY));
  }

  const turnTo = (id) => {
    before = id;
    return reloadGallery();
  };
  action(find("filter"), () => turnTo(null), { viewer: true });
  action(find("newest"), () => turnTo(null), { viewer: true });
  action(find("older"), () => turnTo(oldest), { viewer: true });
  page.onHealth((health) => {
    if (before && health.workflow.part !== workflow.part) turnTo(null);
    workflow = health.workflow;
    refresh();
  });
  page.onTab("Picking", (isOpen) => {
    open = isOpen;
    reloadGallery();
    refresh();
  });
}

const keyOf = ({ id, result, set_aside }) => [id, result, set_aside].join();

function tile(page, attempt) {
  const [word, tone] = LOOKS[attempt.result] ?? ["Unreported", "muted"];
  const src = page.url("tile", { pick_id: attempt.id });
  const image = () => h(`.pick-tile.${tone}`, h("img", { src, alt: `Pick ${attempt.id}`, loading: "lazy" }));

  function enlarge() {
    const about = facts({
      When: dateTime(attempt.at_s),
      Aim: `${fixed(attempt.x_mm, 1)}, ${fixed(attempt.y_mm, 1)} mm: ${WAYS[attempt.way]}`,
      Chance: percent(attempt.score),
      Contact: attempt.contact_z_mm == null ? null : `z = ${fixed(attempt.contact_z_mm, 1, "mm")}`,
      "Not trained on": attempt.set_aside,
    });
    const close = h("button", { onclick: () => dialog.close() }, "Close");
    const dialog = openDialog(h("h2", `Pick ${attempt.id}: ${word.toLowerCase()}`), image(), about, h(".row.end", close));
  }

  return h(
    `figure.${attempt.set_aside ? "warn" : tone}`,
    { "data-key": keyOf(attempt) },
    h("button", { onclick: enlarge }, image()),
    h("figcaption", attempt.set_aside ? "Set aside" : word, h("span.muted", percent(attempt.score))),
  );
}
