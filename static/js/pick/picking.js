// How the picks are going: the success rate over time, the drift, and a gallery of attempts.
import { fill, h, setText, whenChanged } from "../dom.js";
import { dateTime, fixed, percent } from "../format.js";
import { plot } from "../plot.js";
import { action, button } from "../ui.js";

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

  async function loadGallery() {
    const wanted = { result: find("filter").value || null, limit: PAGE_SIZE, ...(before && { before_id: before }) };
    const { attempts } = await page.command("attempts", wanted);
    const shown = new Map([...find("gallery").children].map((figure) => [figure.dataset.key, figure]));
    const figures = attempts.map((attempt) => shown.get(keyOf(attempt)) ?? tile(page, attempt));
    fill(find("gallery"), figures.length ? figures : h("p.empty", "No attempts here. They appear as the robot picks."));
    oldest = attempts.at(-1)?.id;
    find("older").disabled = attempts.length < PAGE_SIZE;
    find("newest").disabled = !before;
  }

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

  const refreshGallery = whenChanged(loadGallery);
  function refresh() {
    if (!open || !workflow.part) return;
    setText(find("part"), workflow.part);
    setText(find("rate"), percent(workflow.success_rate));
    setText(find("attempts"), workflow.attempts.toLocaleString());
    setText(find("random"), percent(workflow.random_share));
    showDrift(workflow.drift, workflow.correction_mm);
    loadHistory(workflow.part, Math.ceil(workflow.attempts / HISTORY_EVERY));
    refreshGallery(workflow.part, before ?? workflow.attempts);
  }

  const turnTo = (id) => {
    before = id;
    return loadGallery();
  };
  action(find("filter"), () => turnTo(null), { viewer: true });
  action(find("newest"), () => turnTo(null), { viewer: true });
  action(find("older"), () => turnTo(oldest), { viewer: true });
  page.onHealth((health) => {
    workflow = health.workflow;
    refresh();
  });
  page.onTab("Picking", (isOpen) => {
    open = isOpen;
    refresh();
  });
}

const keyOf = ({ id, result, set_aside }) => [id, result, set_aside].join();

function tile(page, attempt) {
  const [word, tone] = LOOKS[attempt.result] ?? ["Unreported", "muted"];
  const place = `${fixed(attempt.x_mm, 1)}, ${fixed(attempt.y_mm, 1)} mm`;
  const aside = attempt.set_aside ? `\nSet aside: ${attempt.set_aside}` : "";
  const title = `Pick ${attempt.id}, ${dateTime(attempt.at_s)}\n${place}, ${WAYS[attempt.way]}${aside}`;
  return h(
    `figure.${attempt.set_aside ? "warn" : tone}`,
    { title, "data-key": keyOf(attempt) },
    h("div", h("img", { src: page.url("tile", { pick_id: attempt.id }), alt: `Pick ${attempt.id}`, loading: "lazy" })),
    h("figcaption", attempt.set_aside ? "Set aside" : word, h("span.muted", percent(attempt.score))),
  );
}
