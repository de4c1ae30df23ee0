// From a chessboard to a hover check, in five steps beside the live picture.
import { upload } from "../api.js";
import { colours } from "../canvas.js";
import { facts, fill, setText } from "../dom.js";
import { capitalised, fixed, percent } from "../format.js";
import { picture } from "../picture.js";
import { subscribe } from "../stream.js";
import { action, badge, button, confirmed, isOperator, showError, toast } from "../ui.js";
import { outline, ring } from "./marks.js";
import { touchList } from "./touches.js";

const STEPS = ["lens", "touch", "bin", "descent", "hover", "done"]; // at the hover step a stray click stops the picking
const POOR_VIEW_PX = 1;

export async function mountWizard(page, find) {
  let [state, step, corners, open] = [null, 0, [], false];
  const view = picture(find("picture"), draw);
  const points = touchList(find("touches"), `${location.pathname} touches`, view.redraw);
  const send = async (verb, values) => show(await page.command(verb, values));
  const tabs = [...find("steps").children];
  const finished = () => [state.optics.lens, state.placement.mapping, state.outline, state.descent_set, state.confirmed];

  function goTo(wanted) {
    step = wanted;
    tabs.forEach((tab, index) => (tab.ariaPressed = index === step));
    STEPS.forEach((name, index) => (find(name).hidden = index !== step));
    view.redraw();
  }

  function show(calibration) {
    state = calibration;
    corners = state.outline?.rim_px ?? corners;
    tabs.forEach((tab, index) => {
      tab.disabled = index > 0 && !finished()[index - 1];
      tab.classList.toggle("good", Boolean(finished()[index]));
    });
    find("after-lens").disabled = tabs[1].disabled;
    find("after-touch").disabled = tabs[2].disabled;
    fill(find("live"), state.live ? badge("Calibrated", "good") : badge("Not calibrated", "warn"));
    showLens(state.optics);
    points.show(state.placement);
    setText(find("touch-problem"), capitalised(state.placement.problem ?? ""));
    for (const [key, value] of Object.entries({ ...state.outline, ...state.descent })) {
      for (const input of page.root.querySelectorAll(`input[name=${key}]`)) input.value = value;
    }
    const { hover } = state;
    const place = hover && { x: fixed(hover.x_mm, 1, "mm"), y: fixed(hover.y_mm, 1, "mm"), z: fixed(hover.z_mm, 1, "mm") };
    fill(find("hover-place"), hover && facts(place));
    find("verdict").hidden = !hover;
    goTo(step);
  }

  function showLens({ board, views, coverage, lens, errors_px, problem }) {
    if (views.length) find("board").value = board;
    setText(find("view-count"), views.length);
    setText(find("coverage"), percent(coverage));
    setText(find("rms"), fixed(lens?.rms_px, 2, "px"));
    setText(find("lens-problem"), views.length && problem ? capitalised(problem) : "");
    const chip = (_, index) => {
      const text = `${index + 1}${lens ? `: ${fixed(errors_px[index], 2, "px")}` : ""} ×`;
      const look = `quiet.small.${errors_px[index] > POOR_VIEW_PX ? "danger" : ""}`;
      return button(text, () => send("drop_board", { index }), { look, title: "Drop this view" });
    };
    fill(find("views"), views.map(chip));
  }

  function draw(context, _, frame) {
    if (!state) return;
    if (STEPS[step] === "lens") {
      context.fillStyle = colours.accent;
      for (const [x, y] of state.optics.views.flat().map((corner) => frame.at(...corner))) {
        context.fillRect(x - 2, y - 2, 4, 4);
      }
    } else if (STEPS[step] === "touch") {
      points.all().forEach(({ level, touch }, number) => {
        ring(context, frame, touch.pixel, level === "floor" ? colours.accent : colours.warn, { text: `${number + 1}` });
      });
    } else {
      outline(context, frame, corners, colours.warn, { closed: corners.length > 3 });
      for (const corner of corners) ring(context, frame, corner, colours.warn, { size: 0.25 });
      if (corners === state.outline?.rim_px) outline(context, frame, state.margin_px, colours.accent, { dashed: true });
      if (state.hover) ring(context, frame, state.hover.pixel, colours.good, { size: 0.7, text: "Hover" });
    }
  }

  const onClick = {
    touch: (pixel) => points.add(find("touch").elements.level.value, pixel),
    bin: (pixel) => (corners = corners === state.outline?.rim_px ? [pixel] : [...corners, pixel]),
    hover: (pixel) => send("hover", { pixel }).catch(showError),
  };
  view.element.addEventListener("click", (event) => {
    const pixel = view.pixel(event).map((value) => Math.round(10 * value) / 10);
    const inside = pixel.every((value, axis) => value >= 0 && value < state.optics.size_px[axis]);
    if (isOperator && inside) onClick[STEPS[step]]?.(pixel);
    view.redraw();
  });

  const goOn = () => goTo(step + 1);
  const board = () => find("board").value;
  tabs.forEach((tab, index) => action(tab, () => goTo(index), { viewer: true }));
  for (const name of ["after-lens", "after-touch"]) action(find(name), goOn, { viewer: true });
  action(find("capture"), () => send("capture_board", { board: board() }));
  action(find("photos"), async (files) => {
    for (const file of files) {
      const refused = (error) => toast(`${file.name}: ${error.message}`, "warn");
      await send("capture_board", { board: board(), upload: await upload(file) }).catch(refused);
    }
    find("photos").value = "";
  });
  action(find("touch"), async () => {
    const calibration = await page.command("set_touches", points.touches());
    points.forgetUnsent();
    show(calibration);
    if (state.placement.mapping) return `The points fit to ${fixed(Math.max(...state.placement.residuals_mm), 1, "mm")}`;
  });
  action(find("undo"), () => {
    corners = corners.slice(0, -1);
    view.redraw();
  });
  action(find("bin"), (margin) => {
    if (corners.length < 4) throw new Error("Click at least four corners of the rim in the picture first.");
    return send("set_bin", { rim_px: corners, ...margin }).then(goOn);
  });
  action(find("descent"), (heights) => send("set_descent", heights).then(goOn));
  action(find("confirm"), () => send("confirm_calibration").then(goOn));
  action(find("cancel"), () => send("cancel_hover"));
  action(find("restart"), async () => {
    if (!(await confirmed("Throw away the views and points? The live calibration stays in use.", "Start again"))) return;
    points.forgetUnsent();
    [step, corners] = [0, []];
    await send("restart_calibration");
  });

  subscribe(`${page.name}.view`, (message) => open && view.show(message));
  await send("calibration");
  const firstOpen = finished().findIndex((done) => !done);
  goTo(firstOpen < 0 ? STEPS.indexOf("done") : firstOpen);
  page.onTab("Calibrate", (isOpen) => (open = isOpen));
}
