// A rigid body's pose: the camera's lens, where the points lie on the body, and the live answer.
import { facts, fill, h, setText, table, whenChanged } from "../dom.js";
import { fixed } from "../format.js";
import { action, confirmed } from "../ui.js";
import { changeDialog, numberField } from "./change-dialog.js";

const AXES = ["x", "y", "z"];

export function mountBody(tab) {
  function edit() {
    const { body, points } = tab.geometry;
    const stored = new Map(Object.entries(body?.points_mm ?? {}));
    const rows = [...new Set([...points, ...stored.keys()])].map((name) => [
      name,
      ...AXES.map((axis, index) => numberField(`${axis} of ${name}`, stored.get(name)?.[index])),
    ]);
    const error = numberField(null, body?.point_error_px ?? 1, { required: true });
    const fields = [
      h(
        "span.hint",
        "Where four or more points lie on the body, in right-handed axes of its own. Leave the others empty.",
      ),
      h(".points-names.points-numbers", table(["Point", "x, mm", "y, mm", "z, mm"], rows)),
      h("label", "A point's usual error (px), as the Train tab gives it", error),
    ];
    changeDialog(tab, "The rigid body", fields, "set_body", () => {
      const given = rows.filter(([, ...place]) => place.some((field) => field.value));
      const partial = given.find(([, ...place]) => !place.every((field) => field.value));
      if (partial) throw new Error(`Give x, y and z of ${partial[0]}, or none of them.`);
      const places = given.map(([name, ...place]) => [name, place.map((field) => field.valueAsNumber)]);
      return { body: { points_mm: Object.fromEntries(places), point_error_px: error.valueAsNumber } };
    });
  }

  function forgets(name, question) {
    action(tab.find(`forget-${name}`), async () => {
      const { revision } = tab.geometry;
      if (await confirmed(question, "Forget")) await tab.change(`set_${name}`, { [name]: null }, revision);
    });
  }

  action(tab.find("edit-body"), edit);
  action(tab.find("pick-lens"), () => tab.find("lens-file").click());
  action(tab.find("lens-file"), async ([file]) => {
    tab.find("lens-file").value = "";
    const lens = await file
      ?.text()
      .then(JSON.parse)
      .catch(() => null);
    if (file && !lens)
      throw new Error(`${file.name} is not a lens; expected the file that cellsense calibrate writes.`);
    if (lens) await tab.change("set_lens", { lens });
  });
  forgets("lens", "Forget the lens? There is no pose without it, and its distortion stays in angles and millimetres.");
  forgets("body", "Forget where the points lie on the body? Results then carry no pose.");

  const showPose = whenChanged((pose) => {
    const triple = (values, digits) => values.map((value) => fixed(value, digits)).join(", ");
    const shown = pose && {
      Position: `${triple(pose.position_mm, 1)} ± ${fixed(pose.uncertainty_mm, 1, "mm")}`,
      "Rotation vector": `${triple(pose.rotation_rad, 3)} rad ± ${fixed(pose.uncertainty_deg, 1)}°`,
      "Reprojection error": fixed(pose.error_px, 2, "px"),
    };
    fill(tab.find("pose"), shown && facts(shown));
  });

  return {
    show() {
      const { lens, body } = tab.geometry;
      setText(tab.find("lens"), lens ? `fx ${fixed(lens.fx)} at ${lens.width} × ${lens.height}` : "No lens");
      setText(tab.find("body"), body ? `A body of ${Object.keys(body.points_mm).length} points` : "No body");
      tab.find("forget-lens").hidden = !lens;
      tab.find("forget-body").hidden = !body;
    },
    showResult: (result) => showPose(result.pose),
  };
}
