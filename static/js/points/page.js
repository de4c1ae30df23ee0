// Labelling: collect frames, correct the model's guesses, and go on to the frame that will teach it most.
import { download, request, upload } from "../api.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { action, badge, confirmed, isOperator, showError, toast } from "../ui.js";
import { editor } from "./editor.js";
import { colourOf } from "./marks.js";
import { editNames } from "./names.js";
import { Sheet } from "./sheet.js";

const STATES = {
  waiting: ["Waiting", ""],
  draft: ["Draft", "warn"],
  "model-labelled": ["Model-labelled", "info"],
  done: ["Done", "good"],
};
const GUESSED = ["waiting", "model-labelled"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export async function mount(page) {
  const part = (name) => page.root.querySelector(`#points-${name}`);
  const openFrameKey = `points/${page.name}/frame`;
  const rows = new Map();
  let collection = { names: [], frames: [] };
  const skipped = [];
  let openings = 0;
  let inFront = false;

  const sheet = new Sheet(page.command, render, (id, state) => {
    Object.assign(collection.frames.find((frame) => frame.id === id) ?? {}, { state });
    renderFrames();
  });
  const view = editor(part("picture"), sheet);

  const renderPoints = whenChanged((points, chosen) => {
    const row = ([name, state], index) => {
      const swatch = h("i", index + 1);
      swatch.style.borderColor = colourOf(index);
      const properties = { ariaPressed: name === chosen, onclick: () => choose(name) };
      const note = state ? h("small.muted", state) : h("small.warn", "to place");
      return h("button.quiet.small", properties, swatch, h("span", name), note);
    };
    fill(part("list"), points.map(row));
  });

  function choose(name) {
    sheet.choose(name);
    part("picture").focus({ preventScroll: true });
  }

  function render() {
    const { frame, marks, names, problem } = sheet;
    const stateOf = (mark) => mark && (!mark.visible ? "hidden" : GUESSED.includes(frame.state) ? "guessed" : "placed");
    renderPoints(names.map((name) => [name, stateOf(marks.get(name))]), sheet.chosen);
    setText(part("source"), frame?.source ?? "");
    setText(part("saved"), problem ? `Not saved: ${problem.message}` : sheet.saved ? "All saved" : "Saving…");
    part("saved").className = problem ? "bad" : "muted";
    part("empty").hidden = Boolean(frame);
    for (const name of ["hide", "clear", "confirm", "remove"]) part(name).disabled = !frame || !isOperator;
    part("undo").disabled = !sheet.canUndo;
    part("redo").disabled = !sheet.canRedo;
    view.redraw();
  }

  function frameRow({ id, source }) {
    const picture = h("img", { loading: "lazy", alt: "", src: page.url("picture", { id }) });
    const state = h("span");
    const element = h("button.quiet", { title: source, onclick: () => open(id) }, picture, state);
    return { element, show: whenChanged((name) => fill(state, badge(...STATES[name]))) };
  }

  function renderFrames() {
    const { frames } = collection;
    for (const frame of frames) {
      if (!rows.has(frame.id)) rows.set(frame.id, frameRow(frame));
      rows.get(frame.id).show(frame.state);
      rows.get(frame.id).element.ariaPressed = frame.id === sheet.frame?.id;
    }
    setText(part("count"), `${frames.filter((frame) => frame.state === "done").length} of ${frames.length} frames done`);
  }

  async function reload() {
    collection = await page.command("frames");
    renderFrames();
    fill(part("frames"), collection.frames.map((frame) => rows.get(frame.id).element));
  }

  async function open(id) {
    const mine = ++openings;
    await sheet.flush();
    const bitmap = async () => createImageBitmap(await (await request(page.url("picture", { id }))).blob());
    const [frame, image] = id == null ? [null, null] : await Promise.all([page.command("frame", { id }), bitmap()]);
    if (mine !== openings) return;
    sheet.open(frame, collection.names);
    view.show(image);
    renderFrames();
    rows.get(id)?.element.scrollIntoView({ block: "nearest", inline: "nearest" });
    part("picture").focus({ preventScroll: true });
    sessionStorage.setItem(openFrameKey, id);
  }

  /** Whether a frame was waiting. Skipped frames come round again after the others. */
  async function openOffered() {
    let { id } = await page.command("offer", { skip: skipped });
    if (id == null && skipped.splice(0).length) ({ id } = await page.command("offer"));
    await open(id ?? (collection.frames.find((frame) => frame.id === sheet.frame?.id) ?? collection.frames[0])?.id);
    return id != null;
  }

  async function addFiles(files) {
    const uploads = [];
    for (const file of files) uploads.push(await upload(file));
    const added = await page.command("add_frames", { uploads });
    await reload();
    await openOffered();
    if (added.labels_left_out) {
      toast(`Labels for ${added.labels_left_out} of the frames were left out: those made here stay.`, "warn");
    }
    const known = added.ids.length - added.new;
    return `Added ${added.new} frame${added.new === 1 ? "" : "s"}${known ? `; ${known} were here already` : ""}`;
  }

  for (const name of ["files", "folder"]) {
    const [field, opener] = [part(name), part(`pick-${name}`)];
    action(opener, () => field.click());
    action(field, async (files) => {
      field.value = "";
      const shown = files.filter((file) => !file.name.startsWith("."));
      if (!shown.length) return;
      opener.ariaBusy = "true";
      return addFiles(shown).finally(() => (opener.ariaBusy = null));
    });
  }
  action(part("capture"), async () => {
    const { ids } = await page.command("capture");
    await reload();
    await open(ids[0]);
  });
  action(part("confirm"), async () => {
    await sheet.confirm();
    if (!(await openOffered())) return "Every frame is done. Train a model, or add more frames.";
  });
  action(part("remove"), async () => {
    const { id, state } = sheet.frame;
    if (state !== "waiting" && !(await confirmed("Remove this frame and its labels?"))) return;
    await sheet.flush();
    await page.command("remove_frame", { id });
    await reload();
    await openOffered();
  });
  action(part("names"), () =>
    editNames(collection.names, async (values) => {
      await sheet.flush();
      await page.command("name_points", values);
      await reload();
      await open(sheet.frame?.id);
    }),
  );
  action(part("hide"), () => sheet.toggleHidden());
  action(part("clear"), () => sheet.eraseAll());
  action(part("undo"), () => sheet.undo());
  action(part("redo"), () => sheet.redo());
  const views = {
    in: () => view.zoom(2),
    out: () => view.zoom(0.5),
    fit: view.fit,
    export: () => download(`pipelines/${page.name}/export`),
    async skip() {
      if (sheet.frame) skipped.push(sheet.frame.id);
      if (!(await openOffered())) return "No frame is waiting.";
    },
  };
  for (const [name, work] of Object.entries(views)) action(part(name), work, { viewer: true });

  /** What a key does, if anything. Most press the button that says the same. */
  function shortcut({ key, ctrlKey, metaKey, shiftKey, target }) {
    const press = (name) => name && (() => part(name).click());
    const letter = key.toLowerCase();
    if (ctrlKey || metaKey) return press({ z: shiftKey ? "redo" : "undo", y: "redo" }[letter]);
    if (key === "Enter") return !target.matches("button, a, summary") && press("confirm");
    if (/^[1-9]$/.test(key)) return () => sheet.choose(sheet.names[key - 1]);
    if (key === "[" || key === "]") return () => sheet.chooseNext(key === "]" ? 1 : -1);
    if (isOperator && ["Delete", "Backspace"].includes(key)) return () => sheet.erase();
    if (isOperator && key in ARROWS && target === part("picture")) {
      return () => sheet.nudge(...ARROWS[key].map((step) => step * (shiftKey ? 5 : 0.5)));
    }
    return press({ h: "hide", n: "skip", c: "capture", "+": "in", "=": "in", "-": "out", 0: "fit" }[letter]);
  }

  addEventListener("keydown", (event) => {
    const work = inFront && !event.altKey && !document.querySelector("dialog[open]") && shortcut(event);
    if (!work) return;
    event.preventDefault();
    work();
  });
  addEventListener("beforeunload", (event) => sheet.saved || event.preventDefault());

  /** While another tab was open, frames may have been kept, and another model may have come to guess. */
  async function resume() {
    await reload();
    const last = collection.frames.find((frame) => String(frame.id) === sessionStorage.getItem(openFrameKey));
    if (!last) await openOffered();
    else if (!sheet.frame || last.state === "waiting") await open(last.id);
  }

  let resumed;
  page.onTab("Label", (isOpen) => {
    inFront = isOpen;
    if (isOpen) resumed = resume().catch(showError);
  });
  await resumed;
}
