// From a board to a hover check, in five steps beside the live picture.
import { upload } from "../api.js";
import { colours } from "../canvas.js";
import { facts, fill, setText, table, whenChanged } from "../dom.js";
import { capitalised, fixed, percent } from "../format.js";
import { picture } from "../picture.js";
import { subscribe } from "../stream.js";
import { action, button, confirmed, isOperator, READS_ONCE, showError, toast } from "../ui.js";
import { outline, ring } from "./marks.js";
import { poseList } from "./poses.js";
import { showReadiness } from "./readiness.js";
import { touchList } from "./touches.js";

// The wizard ends on "done", since a stray click at the hover step would stop the picking.
const LAST_STEPS = ["bin", "descent", "hover", "done"];
const STEPS = { robot: ["poses", "levels", ...LAST_STEPS], hand: ["lens", "touch", ...LAST_STEPS] };
const FIRST_LABELS = { robot: ["1 Poses", "2 Touches"], hand: ["1 Lens", "2 Points"] };
const POOR_VIEW_PX = 1;

export async function mountWizard(page, find) {
  let state = null; // the reply to `calibration`
  let camera = null; // the reply to `poses`
  let [way, step] = ["robot", 0];
  let open = false;
  let sending = 0; // this page's commands that are on their way
  let clicked = []; // corners of an outline that is not saved yet
  const view = picture(find("picture"), draw);
  const points = touchList(find("touches"), `${location.pathname} touches`, view.redraw);
  const tabs = [...find("steps").children];
  const poses = poseList(page, find, { send, mayChangeLens: (...words) => mayChange("lens", ...words) });
  const stepName = () => STEPS[way][step];
  const stepOf = (name) => STEPS[way].indexOf(name);
  const corners = () => (clicked.length ? clicked : (state.outline?.rim_px ?? []));

  function finished() {
    const { mapping, levels } = state.placement;
    const first = way === "robot" ? [camera.calibrated ?? levels, levels] : [state.optics.lens, mapping && !levels];
    return [...first, ...[state.outline, state.descent_set, state.confirmed].map((done) => first[1] && done)];
  }

  async function send(verb, values, revision = state.revision) {
    sending++;
    try {
      await page.command(verb, { ...values, revision }, { slow: true });
    } finally {
      await reload();
      sending--;
    }
  }

  /** The finished steps that rest on this one, in words. */
  function restingOn(name) {
    const later = [
      name === "lens" && state.placement.mapping && "the fit of the points",
      state.outline && "the bin's outline and its empty picture",
      state.descent_set && "the heights",
    ].filter(Boolean);
    const stays = state.live ? " The live calibration stays in use." : "";
    return later.length ? ` These must then be done again: ${later.join("; ")}.${stays}` : "";
  }

  /** Whether the user agrees to change a step, if later ones rest on it. */
  const mayChange = async (name, question, verb) => !restingOn(name) || confirmed(question + restingOn(name), verb);

  function goTo(wanted) {
    step = wanted;
    tabs.forEach((tab, index) => (tab.ariaPressed = index === step));
    for (const name of Object.values(STEPS).flat()) find(name).hidden = name !== stepName();
    find("import").hidden = step > 0;
    find("robot-refusal").hidden = way !== "robot";
    find("length").hidden = !state.needs_length || step < stepOf("hover");
    view.redraw();
  }

  /** The page goes to where the work is, if that was done elsewhere: by the robot, or in another browser. */
  function showNewest(calibration, cameraNow) {
    const changedElsewhere = !sending && calibration.revision !== state?.revision;
    const posesCame =
      !sending && camera && cameraNow.revision !== camera.revision && cameraNow.calibrated !== "by_hand";
    [state, camera] = [calibration, cameraNow];
    const byHand = !state.placement.levels && (state.placement.mapping || state.optics.views.length);
    if (changedElsewhere) way = byHand ? "hand" : "robot";
    const watchesPoses = posesCame && !changedElsewhere && !state.hover;
    if (watchesPoses) [way, step] = ["robot", 0];
    show(changedElsewhere);
  }

  function show(atFirstOpenStep) {
    for (const choice of find("ways").children) choice.ariaPressed = choice.value === way;
    FIRST_LABELS[way].forEach((label, index) => setText(tabs[index], label));
    tabs.forEach((tab, index) => {
      tab.disabled = index > 0 && !finished()[index - 1];
      tab.classList.toggle("good", Boolean(finished()[index]));
    });
    find("after-lens").disabled = find("after-poses").disabled = tabs[1].disabled;
    find("after-touch").disabled = tabs[2].disabled;
    showLens(state.optics);
    poses.show(camera);
    showPoints(state.placement);
    showTouched(state.touched);
    showFields({ ...state.placement.levels, ...state.outline, ...state.descent });
    setText(find("length-part"), state.needs_length ?? "");
    find("confirm").disabled = !isOperator || Boolean(state.needs_length);
    const { hover } = state;
    const place = hover && {
      x: fixed(hover.x_mm, 1, "mm"),
      y: fixed(hover.y_mm, 1, "mm"),
      z: fixed(hover.z_mm, 1, "mm"),
    };
    fill(find("hover-place"), hover && facts(place));
    find("verdict").hidden = !hover;
    const firstOpen = [...finished(), false].findIndex((done) => !done);
    goTo(atFirstOpenStep ? firstOpen : Math.min(step, firstOpen));
  }

  const showPoints = whenChanged((placement) => {
    points.show(placement);
    setText(find("touch-problem"), capitalised(placement.problem ?? ""));
  });

  const showTouched = whenChanged((touched) => {
    const row = ([point, place]) => [point === "0" ? "Floor" : `Corner ${point}`, ...place.map((mm) => fixed(mm, 1))];
    const rows = Object.entries(touched).map(row);
    fill(find("touched"), table(["Touched", ">x mm", ">y mm", ">z mm"], rows, "The robot has touched nothing yet."));
  });

  const showFields = whenChanged((values) => {
    for (const [key, value] of Object.entries(values)) {
      for (const input of page.root.querySelectorAll(`input[name=${key}]`)) input.value = value;
    }
  });

  const showLens = whenChanged(({ board, views, coverage, lens, errors_px, problem }) => {
    if (views.length) find("board").value = board;
    setText(find("view-count"), views.length);
    setText(find("coverage"), percent(coverage));
    setText(find("rms"), fixed(lens?.rms_px, 2, "px"));
    setText(find("lens-problem"), views.length && problem ? capitalised(problem) : "");
    const chip = (_, index) => {
      const text = `${index + 1}${lens ? `: ${fixed(errors_px[index], 2, "px")}` : ""} ×`;
      const look = `quiet.small.${errors_px[index] > POOR_VIEW_PX ? "danger" : ""}`;
      return button(text, () => dropView(index), { look, title: "Drop this view" });
    };
    fill(find("views"), views.map(chip));
  });

  async function dropView(index) {
    const { revision } = state;
    if (await confirmed(`Drop view ${index + 1}?${restingOn("lens")}`, "Drop"))
      await send("drop_board", { index }, revision);
  }

  function draw(context, _, frame) {
    if (!state) return;
    if (stepName() === "poses") {
      poses.draw(context, frame);
    } else if (stepName() === "lens") {
      context.fillStyle = colours.accent;
      for (const [x, y] of state.optics.views.flat().map((corner) => frame.at(...corner))) {
        context.fillRect(x - 2, y - 2, 4, 4);
      }
    } else if (stepName() === "touch") {
      points.all().forEach(({ level, touch }, number) => {
        ring(context, frame, touch.pixel, level === "floor" ? colours.accent : colours.warn, { text: `${number + 1}` });
      });
    } else {
      outline(context, frame, corners(), colours.warn, { closed: corners().length > 3 });
      for (const corner of corners()) ring(context, frame, corner, colours.warn, { size: 0.25 });
      if (state.outline && !clicked.length) outline(context, frame, state.margin_px, colours.accent, { dashed: true });
      if (state.hover) ring(context, frame, state.hover.pixel, colours.good, { size: 0.7, text: "Hover" });
    }
  }

  const onClick = {
    touch: (pixel) => points.add(find("touch").elements.level.value, pixel),
    bin: (pixel) => clicked.push(pixel),
    hover: (pixel) => send("hover", { pixel }).catch(showError),
  };
  view.onClick((pixel) => onClick[stepName()]?.(pixel));

  const goOn = () => goTo(step + 1);
  const board = () => find("board").value;
  tabs.forEach((tab, index) => action(tab, () => goTo(index), { viewer: true }));
  for (const choice of find("ways").children) {
    const choose = () => {
      way = choice.value;
      show(true);
    };
    action(choice, choose, { viewer: true });
  }
  for (const name of ["after-poses", "after-lens", "after-touch"]) action(find(name), goOn, READS_ONCE);
  action(find("capture"), async () => {
    if (await mayChange("lens", "Add a view?", "Add")) await send("capture_board", { board: board() });
  });
  action(find("photos"), async (files) => {
    find("photos").value = "";
    if (!(await mayChange("lens", "Add these photos?", "Add"))) return;
    for (const file of files) {
      const refused = (error) => toast(`${file.name}: ${error.message}`, "warn");
      await send("capture_board", { board: board(), upload: await upload(file) }).catch(refused);
    }
  });
  action(find("touch"), async () => {
    const { revision } = state;
    if (points.edited() && !(await mayChange("touch", "Fit the changed points?", "Fit"))) return;
    await send("set_touches", points.touches(), revision);
    points.forgetUnsent();
    if (state.placement.mapping)
      return `The points fit to ${fixed(Math.max(...state.placement.residuals_mm), 1, "mm")}`;
  });
  action(find("levels"), async (levels) => {
    const { revision } = state;
    if (!(await mayChange("levels", "Use these heights?", "Use"))) return;
    await send("use_camera", levels, revision);
    goTo(stepOf("bin"));
  });
  function undoCorner() {
    clicked.pop();
    view.redraw();
  }
  action(find("undo"), undoCorner, { repeats: true });
  action(find("bin"), async (values) => {
    if (corners().length < 4) throw new Error("Click at least four corners of the rim in the picture first.");
    await send("set_bin", { rim_px: corners(), ...values });
    clicked = [];
    goTo(stepOf("descent"));
  });
  action(find("descent"), (heights) => send("set_descent", heights).then(() => goTo(stepOf("hover"))));
  action(find("length"), async ({ part_length_mm }) => {
    await page.command("save_part", { name: state.needs_length, length_mm: part_length_mm }).finally(reload);
    find("length").reset();
  });
  action(find("confirm"), () => send("confirm_calibration").then(() => goTo(stepOf("done"))));
  action(find("cancel"), () => send("cancel_hover"));
  action(find("restart"), async () => {
    const { revision } = state;
    const question = "Throw away the views, the points, the outline and the heights?";
    if (!(await confirmed(question + (state.live ? " The live calibration stays in use." : ""), "Start again"))) return;
    await send("restart_calibration", {}, revision);
    points.forgetUnsent();
    clicked = [];
  });

  subscribe(`${page.name}.view`, (message) => open && view.show(message));
  showReadiness(page, find);
  const load = () => Promise.all([page.command("calibration"), page.command("poses")]);
  const reload = page.follow(async () => showNewest(...(await load())), "calibration");
  await reload();
  page.onTab("Calibrate", (isOpen) => (open = isOpen));
}
