// The named angles and distances: their list with the live values, and the dialog that adds or edits one.
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { action, button, confirmed } from "../ui.js";
import { changeDialog, numberField } from "./change-dialog.js";
import { angleText, distanceText } from "./marks.js";

// What each point of a measure is called, by their number.
const ROLES = {
  angles: {
    3: ["The angle at a point, 0° to 180°", "From", "At", "To"],
    4: [
      "The turn from one line to another, −180° to 180°",
      "First line from",
      "First line to",
      "Second line from",
      "Second line to",
    ],
    2: ["The direction of a line, −180° to 180°", "From", "To"],
  },
  distances: { 2: ["", "From", "To"] },
};
const WORDS = { angles: "angle", distances: "distance" };

export function mountMeasures(tab) {
  let values = [];

  function edit(list, was) {
    const { points: known } = tab.geometry;
    const old = was == null ? null : tab.geometry[list][was];
    const name = h("input", { value: was ?? "", required: true, maxLength: 64 });
    const option = (value, text = value) => h("option", { value }, text);
    const form = h(
      "select",
      { onchange: showRoles },
      Object.entries(ROLES[list]).map(([count, [text]]) => option(count, text)),
    );
    form.value = old?.points.length ?? (list === "angles" ? 3 : 2);
    const choices = [0, 1, 2, 3].map((place) => {
      const chosen = old?.points[place] ?? known[place % known.length];
      const select = h(
        "select",
        [...new Set([...known, chosen])].map((point) => option(point)),
      );
      return Object.assign(select, { value: chosen });
    });
    const [roles, zero] = [h(".points-roles"), numberField(null, old?.zero_deg ?? 0, { required: true })];
    function showRoles() {
      fill(
        roles,
        ROLES[list][form.value].slice(1).map((role, place) => h("label", role, choices[place])),
      );
    }
    showRoles();

    const isAngle = list === "angles";
    const zeroLabel = h("label", "Zero (°), which is taken off the angle", zero);
    const fields = [h("label", "Name", name), isAngle && h("label", "Measures", form), roles, isAngle && zeroLabel];
    changeDialog(tab, `${old ? "Edit the" : "New"} ${WORDS[list]}`, fields, "name_measures", () => {
      const [entries, wanted] = [Object.entries(tab.geometry[list]), name.value.trim()];
      if (entries.some(([other]) => other === wanted && other !== was)) throw new Error(`The name ${wanted} is taken.`);
      const points = choices.slice(0, form.value).map((select) => select.value);
      const place = entries.findIndex(([other]) => other === was);
      entries[place < 0 ? entries.length : place] = [
        wanted,
        isAngle ? { points, zero_deg: zero.valueAsNumber } : { points },
      ];
      return { [list]: Object.fromEntries(entries) };
    });
  }

  async function remove(list, name) {
    const { revision, [list]: measures } = tab.geometry;
    const moves =
      Object.keys(measures).at(-1) !== name ? " Those after it move up by one in a controller's numbers." : "";
    if (!(await confirmed(`Remove the ${WORDS[list]} ${name}?${moves}`))) return;
    const kept = Object.entries(measures).filter(([other]) => other !== name);
    await tab.change("name_measures", { [list]: Object.fromEntries(kept) }, revision);
  }

  const render = whenChanged((lists) => {
    values = [];
    const rows = Object.entries(lists).flatMap(([list, measures]) =>
      Object.entries(measures).map(([name, { points }], index) => {
        const value = h("strong");
        values.push((result) => setText(value, (list === "angles" ? angleText : distanceText)(result, name)));
        const about = h("small.muted", `${WORDS[list]} ${index + 1}: ${points.join(", ")}`);
        const look = "small.quiet";
        const buttons = [
          button("Edit", () => edit(list, name), { look }),
          button("Remove", () => remove(list, name), { look }),
        ];
        return [h(".points-measure", name, about), value, h(".row.end", buttons)];
      }),
    );
    fill(tab.find("measures"), table(["Name", ">Now", ""], rows, "None is named yet."));
  });

  action(tab.find("add-angle"), () => edit("angles"));
  action(tab.find("add-distance"), () => edit("distances"));
  return {
    show: () => render({ angles: tab.geometry.angles, distances: tab.geometry.distances }),
    showResult: (result) => values.forEach((show) => show(result)),
  };
}
