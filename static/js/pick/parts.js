// The parts that the cell knows, each with its own model.
import { command } from "../api.js";
import { fill, h, table, whenChanged } from "../dom.js";
import { fixed } from "../format.js";
import { action, badge, button, confirmed } from "../ui.js";

export async function mountParts(page, find) {
  const form = find("part-form");
  const showModels = whenChanged((names) => {
    const options = names.map((name) => h("option", { value: name }, name));
    fill(form.elements.model, h("option", { value: "" }, "Its own, or the live one"), options);
  });

  async function load() {
    const { models } = await command("models/list", { pipeline: page.name });
    showModels(models.map(({ name }) => name));
    show(await page.command("parts"));
  }

  function edit(part) {
    for (const key of ["name", "length_mm", "height_mm"]) form.elements[key].value = part[key] ?? "";
    form.elements.new.checked = part.new;
    form.elements.length_mm.focus();
  }

  async function remove({ name }) {
    if (!(await confirmed(`Remove ${name}, with all its attempts and what it has learned?`))) return;
    await page.command("remove_part", { name });
    await load();
  }

  function show({ current, parts }) {
    const use = (name) => async () => show(await page.command("use_part", { name }));
    const rows = parts.map((part) => [
      part.name,
      fixed(part.length_mm, 0, "mm"),
      fixed(part.height_mm, 0, "mm"),
      `${part.model}${part.taught ? ", refitted" : ""}`,
      h(
        ".row.end",
        part.name === current ? badge("In the bin", "good") : button("Use", use(part.name), { look: "small" }),
        button("Edit", () => edit(part), { look: "quiet.small" }),
        part.name !== current && button("Remove", () => remove(part), { look: "quiet.small.danger" }),
      ),
    ]);
    fill(find("parts"), table(["Part", ">Length", ">Height", "Model", ""], rows));
  }

  action(form, async (values) => {
    const model = values.model || null;
    show(await page.command("save_part", { ...values, height_mm: values.height_mm ?? 0, model }));
    form.reset();
    return `Saved ${values.name}`;
  });
  const reload = whenChanged(load);
  page.onHealth((health) => reload(health.workflow.part, health.workflow.parts, health.model));
  page.onTab("Parts", (open) => open && load());
}
