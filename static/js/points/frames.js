// The stored frames: their thumbnails, and adding more from the user's files.
import { upload } from "../api.js";
import { fill, h, whenChanged } from "../dom.js";
import { badge, confirmed, toast } from "../ui.js";

const STATES = {
  waiting: ["Waiting", ""],
  draft: ["Draft", "warn"],
  "model-labelled": ["Model-labelled", "info"],
  done: ["Done", "good"],
};
const NAMED_FILES = 3;

export const stateBadge = (state) => badge(...STATES[state]);

/** Gives `show(frames, openId)`. A click on a thumbnail calls `open(id)`. */
export function thumbnails(parent, page, open) {
  let rows = new Map();

  function makeRow({ id, source }) {
    const picture = h("img", { loading: "lazy", alt: "", src: page.url("picture", { id }) });
    const state = h("span");
    const element = h("button.quiet", { title: source, "data-repeats": "", onclick: () => open(id) }, picture, state);
    return { element, show: whenChanged((name) => fill(state, stateBadge(name))) };
  }

  const arrange = whenChanged((ids) => {
    rows = new Map(ids.map((id) => [id, rows.get(id)])); // without those of removed frames
    fill(parent, ids.map((id) => rows.get(id).element));
  });
  const bringIntoView = whenChanged((id) => {
    const element = rows.get(id)?.element;
    // Not `scrollIntoView`, which on a narrow screen would scroll the picture out of sight.
    if (element) parent.scrollTop = element.offsetTop - (parent.clientHeight - element.offsetHeight) / 2;
  });

  return (frames, openId) => {
    for (const frame of frames) {
      if (!rows.has(frame.id)) rows.set(frame.id, makeRow(frame));
      rows.get(frame.id).show(frame.state);
      rows.get(frame.id).element.ariaPressed = frame.id === openId;
    }
    arrange(frames.map((frame) => frame.id));
    bringIntoView(openId);
  };
}

/** Gives what to tell the user, or null if they would rather keep their names than take the files. */
export async function addFiles(page, files) {
  const uploads = [];
  for (const file of files) uploads.push(await upload(file));
  const folders = files.map((file) => file.webkitRelativePath.replace(/\/?[^/]*$/, ""));
  const added = await page.command("add_frames", { uploads, folders }).catch(async (error) => {
    if (!error.current) throw error;
    const { names, names_in_file } = error.current;
    const question = `The file's points are ${names_in_file.join(", ")}. Replace your names, ${names.join(", ")}?`;
    return (await confirmed(question, "Replace")) && page.command("add_frames", { uploads, folders, replaces: names });
  });
  if (!added) return null;
  const { ids, labels_left_out, unused_files } = added;
  if (labels_left_out) toast(`Left out the labels for ${labels_left_out} of the frames: yours stay.`, "warn");
  if (unused_files.length) {
    const more = unused_files.length > NAMED_FILES ? ` and ${unused_files.length - NAMED_FILES} more` : "";
    const unused = unused_files.slice(0, NAMED_FILES).join(", ") + more;
    toast(`Left out ${unused}: not a picture, video or label file.`, "warn");
  }
  const known = ids.length - added.new;
  return `Added ${added.new} frame${added.new === 1 ? "" : "s"}${known ? `; ${known} were here already` : ""}`;
}
