// The dialog in which points are added, renamed and taken off the list.
import { h } from "../dom.js";
import { action, openDialog } from "../ui.js";

/** Calls `save({names, renamed})` unless the user cancels. */
export function editNames(names, save) {
  function row(was) {
    const field = h("input.grow", { value: was ?? "", maxLength: 64, ariaLabel: "Point name", was });
    const line = h(".row", field, h("button.quiet", { type: "button", onclick: () => line.remove() }, "Remove"));
    return line;
  }

  const rows = h(".stack.points-names", names.map(row));
  const add = () => rows.appendChild(row(null)).firstChild.focus();
  const startOver = () => {
    rows.replaceChildren();
    add();
  };
  const form = h(
    "form.stack",
    h("h2", "Points to label"),
    h("span.hint", "A renamed point keeps its labels. For another subject, remove these and add your own."),
    rows,
    h(
      ".row",
      h("button", { type: "button", onclick: add }, "Add a point"),
      h("button.quiet", { type: "button", onclick: startOver }, "Remove all"),
      h("span.grow"),
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.primary", "Save"),
    ),
  );
  action(form, async () => {
    const fields = [...rows.querySelectorAll("input")].filter((field) => field.value.trim());
    const renamed = fields.filter(({ was, value }) => was && was !== value).map(({ was, value }) => [was, value]);
    await save({ names: fields.map((field) => field.value), renamed: Object.fromEntries(renamed) });
    dialog.close();
  });
  const dialog = openDialog(form);
  dialog.classList.add("points-dialog");
}
