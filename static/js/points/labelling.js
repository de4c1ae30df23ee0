// Labelling: collect frames, correct the model's guesses, and go on to the frame that will teach it most.
import { fill, finder, h, setText, whenChanged } from "../dom.js";
import { fetchImage } from "../picture.js";
import { action, confirmed, isOperator, READS_ONCE, showError, toast } from "../ui.js";
import { editor } from "./editor.js";
import { addFiles, stateBadge, thumbnails } from "./frames.js";
import { listenToKeys } from "./keys.js";
import { colourOf } from "./marks.js";
import { editNames } from "./names.js";
import { Sheet } from "./sheet.js";

const LOOK_MS = 800; // nobody checks a frame's points in less
const NEVER_READ = /(^|\/)\.[^/]*$|\/(\.|dlc-models)/; // hidden files, and DeepLabCut's large weights

export async function mountLabelling(page) {
  const find = finder(page.root, "points-");
  const openFrameKey = `points/${page.name}/frame`;
  const labeller = Math.random().toString(36).slice(2);
  const skipped = [];
  let collection = { names: [], frames: [] };
  let openings = 0;
  let inFront = false;
  let unseenUntilMs = 0; // until then, the frame that came after a confirmed one has not been looked at

  const sheet = new Sheet(page.command, render, () => {
    toast("Someone else changed this frame first, and their labels are shown. Redo puts yours in their place.", "warn");
  });
  const view = editor(find("picture"), sheet);
  const showThumbnails = thumbnails(find("frames"), page, (id) => open(id).catch(showError));
  const listed = (id) => collection.frames.find((frame) => frame.id === id);

  const renderState = whenChanged((state) => fill(find("state"), state && stateBadge(state)));
  const renderPoints = whenChanged((points, chosen) => {
    const row = ([name, state], index) => {
      const swatch = h("i", index + 1);
      swatch.style.borderColor = colourOf(index);
      const properties = { title: name, ariaPressed: name === chosen, "data-repeats": "", onclick: () => choose(name) };
      const note = state ? h("small.muted", state) : h("small.warn", "to place");
      return h("button.quiet.small", properties, swatch, h("span", name), note);
    };
    fill(find("list"), points.map(row));
  });

  function choose(name) {
    sheet.choose(name);
    find("picture").focus({ preventScroll: true });
  }

  function render() {
    const { frame, marks, names, problem } = sheet;
    renderPoints(
      names.map((name) => [name, describeMark(marks.get(name))]),
      sheet.chosen,
    );
    renderState(frame?.state);
    setText(find("source"), frame?.source ?? "");
    setText(find("saved"), problem ? `Not saved: ${problem.message}` : sheet.saved ? "All saved" : "Saving…");
    find("saved").className = problem ? "bad" : "muted";
    find("empty").hidden = Boolean(frame);
    find("picture").classList.toggle("placing", isOperator && sheet.isPlacing);
    for (const name of ["clear", "confirm", "remove"]) find(name).disabled = !frame || !isOperator;
    find("hide").disabled = !frame || !isOperator || sheet.chosen == null;
    find("undo").disabled = !sheet.canUndo;
    find("redo").disabled = !sheet.canRedo;
    view.redraw();
  }

  function renderFrames() {
    const { frames } = collection;
    showThumbnails(frames, sheet.frame?.id);
    setText(
      find("count"),
      `${frames.filter((frame) => frame.state === "done").length} of ${frames.length} frames done`,
    );
  }

  async function open(id) {
    const mine = ++openings;
    await sheet.flush();
    const read = () => Promise.all([page.command("frame", { id, labeller }), fetchImage(page.url("picture", { id }))]);
    const [frame, image] = id == null ? [] : await read();
    await sheet.flush(); // the user may have gone on editing
    if (mine !== openings) return image?.close();
    sheet.open(frame, collection.names);
    view.show(image);
    unseenUntilMs = 0;
    renderFrames();
    find("picture").focus({ preventScroll: true });
    sessionStorage.setItem(openFrameKey, id);
  }

  /** Whether a frame was waiting. Skipped frames come round again after the others. */
  async function openOffered() {
    let { id } = await page.command("offer", { skip: skipped, labeller });
    if (id == null && skipped.splice(0).length) ({ id } = await page.command("offer", { labeller }));
    await open(id ?? (listed(sheet.frame?.id) ?? collection.frames[0])?.id);
    return id != null;
  }

  /** Other people label too, frames come from the overview and the API, and another model may come to guess. */
  async function load() {
    if (!inFront) return;
    await sheet.flush();
    const changes = sheet.changes;
    collection = await page.command("frames");
    renderFrames();
    if (changes !== sheet.changes) return void reload(); // the list may be older than what is shown
    const { frame } = sheet;
    const renamed = JSON.stringify(sheet.names) !== JSON.stringify(collection.names);
    const stored = listed(frame?.id ?? Number(sessionStorage.getItem(openFrameKey)));
    if (!stored) {
      if (frame) toast(`${frame.source} was removed.`);
      await openOffered();
    } else if (!frame) {
      await open(stored.id);
    } else if (stored.revision !== frame.revision || stored.state === "waiting" || renamed) {
      const newest = await page.command("frame", { id: frame.id, labeller });
      if (changes === sheet.changes) sheet.update(newest, collection.names);
    }
  }
  const reload = page.follow(load, "models");

  for (const name of ["files", "folder"]) {
    const [field, opener] = [find(name), find(`pick-${name}`)];
    action(opener, () => field.click());
    action(field, async (files) => {
      field.value = "";
      const shown = files.filter((file) => !NEVER_READ.test(file.webkitRelativePath || file.name));
      if (!shown.length) return;
      opener.ariaBusy = "true";
      const outcome = await addFiles(page, shown).finally(() => (opener.ariaBusy = null));
      if (outcome) await reload().then(openOffered);
      return outcome;
    });
  }
  action(find("capture"), async () => {
    const { ids } = await page.command("capture");
    await reload();
    await open(ids[0]);
  });
  action(find("confirm"), async () => {
    if (performance.now() < unseenUntilMs && !sheet.canUndo) {
      unseenUntilMs = performance.now() + LOOK_MS; // so that hammering on Enter never gets through
      return toast("This is the next frame. Check its points before you confirm it.", "warn");
    }
    if (!(await sheet.confirm())) return;
    if (!(await openOffered())) return "Every frame is done. Train a model, or add more frames.";
    unseenUntilMs = performance.now() + LOOK_MS;
  });
  action(find("remove"), async () => {
    await sheet.flush();
    const { id, revision, source, state } = sheet.frame;
    const loss = lossOnRemoval(state, source);
    if (loss && !(await confirmed(`Remove the frame ${source}? ${loss}`))) return;
    await page.command("remove_frame", { id, revision });
    await reload();
  });
  action(find("names"), () =>
    editNames(collection.names, async (values) => {
      await sheet.flush();
      await page.command("name_points", values);
      await reload();
    }),
  );
  action(find("hide"), () => sheet.toggleHidden());
  action(find("clear"), () => sheet.eraseAll());
  action(find("undo"), () => sheet.undo(), { repeats: true });
  action(find("redo"), () => sheet.redo(), { repeats: true });
  const views = {
    in: () => view.zoom(2),
    out: () => view.zoom(0.5),
    fit: view.fit,
    async skip() {
      if (sheet.frame) skipped.push(sheet.frame.id);
      if (!(await openOffered())) return "No frame is waiting.";
    },
  };
  for (const [name, work] of Object.entries(views)) action(find(name), work, { viewer: true });
  action(find("export"), () => page.download("export"), READS_ONCE);

  listenToKeys(sheet, find, () => inFront);
  addEventListener("beforeunload", (event) => sheet.saved || event.preventDefault());

  let loaded;
  page.onTab("Label", (isOpen) => {
    inFront = isOpen;
    loaded = reload();
  });
  await loaded;
}

function describeMark(mark) {
  if (!mark) return null;
  if (!mark.visible) return "hidden";
  return mark.guessed ? "guessed" : "placed";
}

/** What cannot be had again once a frame is removed, if anything. */
function lossOnRemoval(state, source) {
  if (state !== "waiting") return "Its labels go with it.";
  return source.startsWith("camera ") ? "It has no other copy." : null;
}
