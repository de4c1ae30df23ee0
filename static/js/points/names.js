// The dialog in which points are added, renamed and taken off the list.
import { h } from "../dom.js";
import { action, openDialog } from "../ui.js";

/** Calls `save({names, renamed, replaces})` unless the user cancels. */
export function editNames(names, save) {
  let replaces = names;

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
    h(
      "span.hint",
      "A renamed point keeps its labels, and a removed one has them again when its name returns. ",
      "A new point makes drafts of the finished frames until it is placed in them.",
    ),
    rows,
    h(
      ".row",
      h("button", { type: "button", "data-repeats": "", onclick: add }, "Add a point"),
      h("button.quiet", { type: "button", onclick: startOver }, "Remove all"),
    ),
    h(
      ".row.end",
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.primary", "Save"),
    ),
  );
  action(form, async () => {
    const fields = [...rows.querySelectorAll("input")].filter((field) => field.value.trim());
    if (!fields.length) throw new Error("Name at least one point.");
    const renamed = fields.filter(({ was, value }) => was && was !== value).map(({ was, value }) => [was, value]);
    try {
      await save({ names: fields.map((field) => field.value), renamed: Object.fromEntries(renamed), replaces });
    } catch (error) {
      if (!error.current) throw error;
      replaces = error.current.names;
      throw new Error(
        `Someone has changed the names to ${replaces.join(", ")}. Save again to replace them with yours.`,
      );
    }
    dialog.close();
  });
  const dialog = openDialog(form);
  dialog.classList.add("points-dialog");
}
