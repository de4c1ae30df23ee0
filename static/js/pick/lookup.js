// One pick or one refusal in a dialog: its pictures, what it rested on, and what came of it.
import { colours } from "../canvas.js";
import { facts, h } from "../dom.js";
import { capitalised, dateTime, fixed, percent } from "../format.js";
import { picture } from "../picture.js";
import { openDialog } from "../ui.js";
import { outline, ring } from "./marks.js";

const RESULTS = { success: ["Picked", "good"], fail: ["Failed", "bad"], aborted: ["Aborted", "muted"] };
const WAYS = { best: "the best spot", beside: "exploring", random: "a random spot", hover: "the hover check" };
const VIEWS = {
  blocked: "Something hid the bin.",
  moved: "The bin or the camera had moved.",
  resized: "The picture was not of the calibrated size.",
  uncalibrated: "The bin was not calibrated.",
};

export const localTime = (timeUtc) => dateTime(Date.parse(timeUtc) / 1000);

/** The word and the tone for an attempt. */
export const describeResult = ({ result }) => RESULTS[result] ?? ["Unreported", "muted"];

export function tileImage(page, attempt) {
  const image = h("img", {
    src: page.url("tile", { pick_id: attempt.id }),
    alt: `Pick ${attempt.id}`,
    loading: "lazy",
  });
  return h(`.pick-tile.${describeResult(attempt)[1]}`, image);
}

export async function showPick(page, pickId) {
  const pick = await page.command("attempt", { pick_id: pickId });
  const { call } = pick;
  const [word] = describeResult(pick);
  const aim = { pixel: [pick.x_px, pick.y_px], text: percent(pick.score) };
  const pictures = call?.picture
    ? [
        shot(
          call.picture,
          aim,
          "Chosen from this picture. The large ring is the aim, and the small ones the candidates.",
        ),
        call.next_picture ? shot(call.next_picture, { pixel: aim.pixel }, afterwards(call.next_picture)) : noShot(pick),
      ]
    : [pick.way !== "hover" && tileImage(page, pick), h("p.muted", "The whole pictures of this pick are not kept.")];
  show(`Pick ${pick.id}: ${word.toLowerCase()}`, pictures, {
    When: localTime(pick.time_utc),
    Aim: `${fixed(pick.x_mm, 1)}, ${fixed(pick.y_mm, 1)} mm: ${WAYS[pick.way]}`,
    Angle: call?.reply.angle_deg == null ? null : `${fixed(call.reply.angle_deg)}°`,
    Chance: percent(pick.score),
    Descent: call && `from z = ${fixed(call.reply.z_start_mm, 1)} down to ${fixed(call.reply.z_limit_mm, 1, "mm")}`,
    "Robot's report": report(pick),
    "Not trained on": pick.set_aside,
    Part: pick.part,
    ...(call && setUp(call, pick.part)),
  });
}

export async function showRefusal(page, callId) {
  const call = await page.command("refusal", { call_id: callId });
  const pictures = call.picture ? [shot(call.picture, null, VIEWS[call.picture.view] ?? "The view was clear.")] : [];
  show(`Refused: ${call.reply.status}`, pictures, {
    When: localTime(call.time_utc),
    Answer: call.reply.detail,
    Calls: call.count > 1 ? `${call.count.toLocaleString()}, until ${localTime(call.ended_utc)}` : null,
    ...setUp(call, call.part.name),
  });
}

function show(title, pictures, about) {
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const heading = h("h2", { tabIndex: -1, autofocus: true }, title); // or the dialog would scroll to its button
  const dialog = openDialog(heading, h(".pick-shots", pictures), facts(about), h(".row.end", close));
  dialog.classList.add("pick-lookup");
}

function shot(taken, aim, caption) {
  const [box, words] = [h(".figure"), h("figcaption.muted", caption)];
  box.style.aspectRatio = taken.width / taken.height;
  const view = picture(box, (context, { margin_px, candidates = [] }, place) => {
    if (margin_px) outline(context, place, margin_px, colours.accent, { dashed: true });
    for (const { pixel } of candidates) ring(context, place, pixel, colours.text, { size: 0.28 });
    if (aim) ring(context, place, aim.pixel, colours.warn, { size: 0.6, text: aim.text });
  });
  view.load(taken.url, taken).catch((error) => box.append(h("p.empty", capitalised(error.message))));
  words.append(" ", h("a", { href: taken.url, target: "_blank" }, "Full size"));
  return h("figure", box, words);
}

function noShot({ result }) {
  return h("p.empty", result ? "No picture has followed the report." : "The next picture is taken after the report.");
}

function afterwards({ view, spot_changed }) {
  const spot = spot_changed ? "The spot had changed." : "The spot looked as before.";
  return `The next picture. ${VIEWS[view] ?? spot}`;
}

function report({ result, contact_z_mm, call }) {
  if (!result) return "None";
  const seconds = call?.reported_utc && (Date.parse(call.reported_utc) - Date.parse(call.time_utc)) / 1000;
  const contact = contact_z_mm != null && `contact at z = ${fixed(contact_z_mm, 1, "mm")}`;
  return [result, contact, seconds && `after ${fixed(seconds, 1, "s")}`].filter(Boolean).join(", ");
}

function setUp({ part, model, calibration, picture: taken, link, address }, nameNow) {
  const length = part.length_mm && `${fixed(part.length_mm, 1, "mm")} long`;
  const offset = (x, y) => `${fixed(x, 1)}, ${fixed(y, 1)} mm`;
  const shifted = calibration?.correction_mm.some(Boolean) && `aims shifted by ${offset(...calibration.correction_mm)}`;
  const shift = Object.values(taken?.bin_shift ?? {}).some(Boolean) ? taken.bin_shift : null;
  const list = (...items) => items.filter(Boolean).join(", ");
  return {
    Part: list(nameNow, nameNow !== part.name && `then named ${part.name}`, length, part.has_template && "taught"),
    Model: list(model, part.has_head && "with what the part had learned"),
    Calibration: calibration
      ? list(calibration.id, `floor at z = ${fixed(calibration.floor_z_mm, 1, "mm")}`, shifted)
      : "None",
    Camera: calibration?.camera,
    "Bin moved by": shift && `${offset(shift.x_mm, shift.y_mm)} and ${fixed(shift.turn_deg, 1)}°`,
    "Asked by": list(address, link),
  };
}
