// The wizard's first step with a robot: the target, the poses that it has been shown from, and how well they fit.
import { upload } from "../api.js";
import { colours } from "../canvas.js";
import { facts, fill, setText, whenChanged } from "../dom.js";
import { capitalised, fixed, percent } from "../format.js";
import { action, badge, confirmed, READS_ONCE } from "../ui.js";
import { ring } from "./marks.js";

const NOTABLE_SCALE_ERROR = 0.01;

/** `send` is the wizard's, and `mayChangeLens` asks before later steps are dropped. */
export function poseList(page, find, { send, mayChangeLens }) {
  let state = null;
  const form = find("target");

  const show = whenChanged((poses) => {
    state = poses;
    const { visits, findings, given_lens, calibrated, last_refusal } = poses;
    setText(find("pose-count"), visits.length);
    setText(find("pose-residual"), fixed(findings.residual_mm, 2, "mm"));
    setText(find("pose-uncertainty"), fixed(findings.uncertainty_mm, 2, "mm"));
    setText(find("pose-problem"), capitalised(findings.problem ?? ""));
    setText(find("robot-refusal"), capitalised(last_refusal ?? ""));
    setText(find("pose-verdict"), verdict(calibrated, findings));
    fill(find("pose-residuals"), findings.residuals_mm.map(chip));
    fill(find("pose-facts"), findings.camera_mm && facts(cameraFacts(findings)));
    setText(find("given-lens"), given_lens ? `A lens with an fx of ${fixed(given_lens.fx, 1)} is imported.` : "");
    find("drop-lens").hidden = !given_lens;
    find("forget-poses").hidden = !visits.length;
    showTarget(poses.target);
  });

  function chip(residualMm, index) {
    const outlier = state.findings.outliers.includes(index);
    return badge(`${index + 1}: ${fixed(residualMm, 1, "mm")}${outlier ? ", left out" : ""}`, outlier ? "warn" : "");
  }

  const showTarget = whenChanged((target) => {
    for (const [name, value] of Object.entries(target)) form.elements[name].value = value ?? "";
    showFieldsOfKind();
  });

  function showFieldsOfKind() {
    const kind = form.elements.kind.value;
    for (const label of form.querySelectorAll("[data-kinds]")) label.hidden = !label.dataset.kinds.includes(kind);
  }

  async function change(verb, values, question) {
    const { revision, visits } = state;
    const lost = `The ${visits.length} poses of this camera are forgotten, for all its bins.`;
    const warning = `${question} ${lost} Live calibrations stay in use.`;
    if (!visits.length || (await confirmed(warning, "Forget"))) await send(verb, values, revision);
  }

  async function importLens(files) {
    if (await mayChangeLens("Import this lens?", "Import"))
      await send("import_lens", { upload: await upload(files[0]) });
  }

  form.elements.kind.addEventListener("change", showFieldsOfKind);
  action(form, (target) => change("set_target", { target }, "Use this target?"));
  action(find("forget-poses"), () => change("begin_calibration", {}, "Forget the poses?"));
  action(find("print"), () => page.download("printable_target"), READS_ONCE);
  action(find("lens-file"), (files) => importLens(files).finally(() => (find("lens-file").value = "")));
  action(find("drop-lens"), async () => {
    if (await mayChangeLens("Drop the imported lens?", "Drop")) await send("import_lens", { upload: null });
  });

  function draw(context, frame) {
    state.visits.forEach(({ sighting: { pixels } }, index) => {
      const colour = state.findings.outliers.includes(index) ? colours.warn : colours.accent;
      context.fillStyle = colour;
      for (const [x, y] of pixels.map((corner) => frame.at(...corner))) context.fillRect(x - 1, y - 1, 2, 2);
      const middle = [0, 1].map((axis) => pixels.reduce((sum, pixel) => sum + pixel[axis], 0) / pixels.length);
      ring(context, frame, middle, colour, { size: 0.25, text: `${index + 1}` });
    });
  }

  return { show, draw };
}

function verdict(calibrated, { wanted }) {
  if (calibrated === "by_hand") return "This camera was calibrated by hand, which serves all its bins.";
  const better = wanted.length ? ` It would gain from poses ${wanted.join("; and from poses ")}.` : "";
  return calibrated ? `The camera is calibrated, for all its bins.${better}` : "";
}

function cameraFacts({ on_tool, camera_mm, scale }) {
  const place = camera_mm.map((mm) => fixed(mm, 1)).join(", ");
  return {
    Camera: on_tool ? `On the tool, at ${place} mm` : `Fixed, at ${place} mm from the base`,
    Target:
      Math.abs(scale - 1) > NOTABLE_SCALE_ERROR
        ? `${percent(scale, 1)} of its stated size, which is allowed for`
        : null,
  };
}
