// Calibrates the plane in which the points move: the user clicks spots in the picture, and says where they lie.
import { colours, label, rem } from "../canvas.js";
import { fill, setText, table, whenChanged } from "../dom.js";
import { fixed } from "../format.js";
import { action, button, confirmed, isOperator } from "../ui.js";
import { numberField } from "./change-dialog.js";
import { ring } from "./marks.js";

const MIN_SPOTS = 4;
const NEAR_PX = 5; // a click this near a tracked point takes its pixel, which is more exact than a click

export function mountPlane(tab, view) {
  let spots = [];
  let sizePx = null; // of the picture that the spots are from
  let result = {};

  function render() {
    const field = (name, holder, key) =>
      numberField(name, holder[key], {
        required: true,
        disabled: !isOperator,
        oninput: (event) => (holder[key] = event.target.valueAsNumber),
      });
    const rows = spots.map((spot, index) => [
      index + 1,
      field(`Pixel x of spot ${index + 1}`, spot.pixel, 0),
      field(`Pixel y of spot ${index + 1}`, spot.pixel, 1),
      field(`x of spot ${index + 1} in mm`, spot, "x_mm"),
      field(`y of spot ${index + 1} in mm`, spot, "y_mm"),
      button("×", () => setSpots(spots.toSpliced(index, 1)), { look: "small.quiet", title: "Drop this spot" }),
    ]);
    fill(tab.find("spots"), table(["", "x, px", "y, px", "x, mm", "y, mm", ""], rows, "No spots yet."));
    view.redraw();
  }

  function setSpots(changed) {
    spots = changed;
    render();
  }

  const showStored = whenChanged((plane) => {
    sizePx = plane?.size_px;
    setSpots(structuredClone(plane?.spots ?? []));
  });

  view.onClick((clicked) => {
    if (!result.size_px) return;
    const isNear = (x, y) => Math.hypot(x - clicked[0], y - clicked[1]) < NEAR_PX;
    const kept = String(sizePx) === String(result.size_px) ? spots : [];
    if (kept.some(({ pixel }) => isNear(...pixel))) return;
    const point = result.points.find(({ x, y, visible }) => visible && isNear(x, y));
    sizePx = result.size_px;
    setSpots([...kept, { pixel: point ? [point.x, point.y] : clicked }]);
  });
  action(tab.find("plane"), async () => {
    if (spots.length < MIN_SPOTS) throw new Error(`Click at least ${MIN_SPOTS} spots in the picture first.`);
    await tab.change("set_plane", { plane: { spots, size_px: sizePx } });
    return "The plane is calibrated";
  });
  action(tab.find("forget-plane"), async () => {
    const { revision } = tab.geometry;
    const question = "Forget the plane? Distances lose their millimetres, and angles are measured in the picture.";
    if (await confirmed(question, "Forget")) await tab.change("set_plane", { plane: null }, revision);
  });

  return {
    show() {
      const { plane, plane_error_mm } = tab.geometry;
      showStored(plane);
      const checked = plane?.spots.length > MIN_SPOTS ? `, within ${fixed(plane_error_mm, 1, "mm")}` : "";
      setText(tab.find("plane-state"), plane ? `Calibrated${checked}` : "Not calibrated");
      tab.find("plane-state").className = plane ? "badge good" : "badge";
      tab.find("forget-plane").hidden = !plane;
    },
    showResult: (newest) => (result = newest),
    draw(context, at) {
      spots.forEach(({ pixel }, index) => {
        const [x, y] = at(...pixel);
        ring(context, [x, y], colours.text, { radius: 0.3 });
        label(context, index + 1, x, y - rem, { align: "center" });
      });
    },
  };
}
