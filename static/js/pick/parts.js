// The parts that the cell knows, each with its own model.
import { command, upload } from "../api.js";
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { action, badge, button, confirmed, READS_ONCE } from "../ui.js";

const millimetres = (value) => `${Number(value.toFixed(2))} mm`;

export async function mountParts(page, find) {
  const form = find("part-form");
  let parts = [];
  let editing = null; // the part as it was when Edit was pressed

  const showModels = whenChanged((names) => {
    const chosen = form.elements.model.value;
    const options = names.map((name) => h("option", { value: name, selected: name === chosen }, name));
    fill(form.elements.model, h("option", { value: "" }, "Choose for me"), options);
  });

  const showParts = whenChanged((listing) => {
    parts = listing.parts;
    const rows = parts.map((part) => row(part, part.name === listing.current));
    fill(find("parts"), table(["Part", ">Length", ">Height", "Model", ""], rows));
  });

  const reload = page.follow(async () => {
    const { models } = await command("models/list", { pipeline: page.name });
    showModels(models.map(({ name }) => name));
    showParts(await page.command("parts"));
  }, "models");
  const send = (verb, values) => page.command(verb, values, { slow: true }).finally(reload);

  function row(part, inBin) {
    const use = () => send("use_part", { name: part.name });
    const save = () => page.download("export_part", { name: part.name });
    return [
      `No. ${part.number}: ${part.name}`,
      part.length_mm ? millimetres(part.length_mm) : h("span.warn", "Not given"),
      millimetres(part.height_mm),
      `${part.model}${part.taught ? ", refitted" : ""}${part.has_template ? ", with a taught grip" : ""}`,
      h(
        ".row.end",
        inBin ? badge("In the bin", "good") : button("Use", use, { look: "small" }),
        button("Edit", () => edit(part), { look: "quiet.small" }),
        button("Export", save, { look: "quiet.small", ...READS_ONCE }),
        !inBin && button("Remove", () => remove(part), { look: "quiet.small.danger" }),
      ),
    ];
  }

  async function remove({ name, revision }) {
    const question = `Remove ${name}, with all its attempts and what it has learned? Its models stay in the library.`;
    if (await confirmed(question)) await send("remove_part", { name, revision });
  }

  /** Without a part, the form adds one. */
  function edit(part) {
    editing = part;
    form.reset();
    setText(find("part-title"), part ? `Change ${part.name}` : "Add a part");
    find("part-cancel").hidden = !part;
    if (!part) return;
    for (const key of ["name", "number", "length_mm", "height_mm"]) form.elements[key].value = part[key] ?? "";
    form.elements.new.checked = part.new;
    form.elements.length_mm.focus();
  }

  async function add(name, facts) {
    const known = parts.find((part) => part.name === name);
    if (!known) return send("save_part", { name, ...facts, revision: 0 });
    if (facts.new) delete facts.new; // the form's default, which says nothing about a known part
    const replaces = Object.entries(facts).some(([key, value]) => known[key] && known[key] !== value);
    if (replaces && !(await confirmed(`There is already a part named ${name}. Change it?`, "Change"))) return null;
    return send("save_part", { name, ...facts, revision: known.revision });
  }

  async function change(name, facts) {
    const changed = Object.fromEntries(Object.entries(facts).filter(([key, value]) => value !== editing[key]));
    const noteRevision = (listing) => {
      const part = listing?.parts.find((each) => each.name === editing.name);
      if (part) editing = { ...editing, revision: part.revision };
    };
    const seen = () => ({ name: editing.name, revision: editing.revision });
    try {
      const listing = await send("save_part", { ...changed, ...seen() });
      noteRevision(listing);
      return name === editing.name ? listing : await send("rename_part", { ...seen(), rename_to: name });
    } catch (error) {
      noteRevision(error.current); // the table now shows the newer facts, so saving again is on purpose
      throw error;
    }
  }

  action(find("part-cancel"), () => edit(null));
  action(form, async ({ name, ...fields }) => {
    const filled = Object.entries(fields).filter(([, value]) => value !== null && value !== "");
    if (!(await (editing ? change : add)(name.trim(), Object.fromEntries(filled)))) return;
    edit(null);
    return `Saved ${name}`;
  });
  action(find("part-import"), async ({ files: [file], name }) => {
    const listing = await send("import_part", { upload: await upload(file), name: name.trim() || null });
    find("part-import").reset();
    const part = listing.parts.find((each) => each.name === listing.name);
    return `Imported ${part.name} as number ${part.number}, with the model ${part.model}`;
  });
}
