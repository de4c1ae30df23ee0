// A row of the log of changes as a sentence.
import { inWords } from "../format.js";

// `{key}` is a field of the request, and `{it}` the pipeline or device. A part in brackets is left out if its field
// is missing, as it is from older rows. A command that is not listed is described by its name.
const SENTENCES = {
  "jobs/cancel": "Cancelled the training[ of {name}]",
  "jobs/start": "Started training[ {name}][ for {pipeline}]",
  "models/activate": "Activated the model[ {name}][ on {pipeline}]",
  "models/add": "Added the model[ {name}][ to {pipeline}]",
  "models/remove": "Removed the model[ {name}][ of {pipeline}]",
  "models/rollback": "Rolled back the model[ of {pipeline}][ from {active}][ to {name}]",
  "alarms/dismiss": "Dismissed an alarm",
  "plant/forget": "Took the cell[ {key}] off the plant's list",
  "recordings/save_black_box": "Saved the black box[ as {name}]",
  "recordings/keep": "Kept the recording[ {name}]",
  "recordings/remove": "Removed the recording[ {name}]",
  "recordings/start": "Started the recording[ {name}][ of {topics}]",
  "recordings/stop": "Stopped the recording[ {name}]",
  "devices/read_offsets": "Read the calibration of {it}",
  "devices/write_offsets": "Wrote a calibration to {it}",
  "pipelines/start": "Resumed {it}",
  "pipelines/stop": "Paused {it}",

  "pipelines/tare": "Tared {it}",
  "pipelines/check_mount": "Checked the mount of {it}[ with a press on the {press}]",
  "pipelines/reset_collection": "Reset the collection counts of {it}",

  "pipelines/recenter": "Recentred {it}",
  "pipelines/tune": "Tuned {it}",
  "pipelines/align": "Aligned {it} with the last stroke",
  "pipelines/save_offsets": "Saved the sensor offsets of {it}",
  "pipelines/restore_offsets": "Restored the sensor offsets of {it}",
  "pipelines/calibrate_camera": "Calibrated the camera of {it}",
  "pipelines/forget_camera": "Forgot the camera calibration of {it}",

  "pipelines/capture_board": "Added a board view to {it}",
  "pipelines/drop_board": "Dropped a board view of {it}",
  "pipelines/set_touches": "Set the touch points of {it}",
  "pipelines/set_bin": "Outlined the bin of {it}",
  "pipelines/set_descent": "Set the descent of {it}",
  "pipelines/hover": "Started a hover check on {it}",
  "pipelines/cancel_hover": "Cancelled the hover check on {it}",
  "pipelines/confirm_calibration": "Confirmed the calibration of {it}",
  "pipelines/restart_calibration": "Started the calibration of {it} again",
  "pipelines/set_target": "Chose the calibration target of {it}",
  "pipelines/begin_calibration": "Forgot the calibration poses of {it}",
  "pipelines/report_touch": "Touched the bin of {it}",
  "pipelines/import_lens": "Changed the imported lens of {it}",
  "pipelines/use_camera": "Placed the bin of {it} before its calibrated camera",
  "pipelines/finish_calibration": "Outlined the bin of {it} by the robot's touches",
  "pipelines/correct_drift": "Corrected the aim of {it}",
  "pipelines/save_part": "Saved the part[ {name}] on {it}",
  "pipelines/rename_part": "Renamed the part[ {name}][ to {rename_to}] on {it}",
  "pipelines/take_still": "Took a picture to teach a part on {it}",
  "pipelines/teach_part": "Taught the part[ {name}] on {it}",
  "pipelines/forget_template": "Forgot the outline and grip of the part[ {name}] on {it}",
  "pipelines/use_part": "Switched {it} to the part[ {name}]",
  "pipelines/choose_part": "Switched {it} to part number[ {part_number}]",
  "pipelines/import_part": "Imported the part[ {name}] into {it}",
  "pipelines/keep_calibration": "Kept the calibration of {it} for its camera's new address",
  "pipelines/remove_part": "Removed the part[ {name}] from {it}",

  "pipelines/cue": "Started the cues[ for {wearer}] on {it}",
  "pipelines/check": "Started a check of the wearer on {it}",
  "pipelines/refit": "Started a refit with one grip on {it}",
  "pipelines/skip_check": "Skipped the check of the wearer on {it}",
  "pipelines/cancel": "Ended the cues on {it}",
  "pipelines/adapt": "Fitted a profile[ for {wearer}] on {it}",
  "pipelines/generate_data_set": "Started generating a data set[ from {profile}] on {it}",
  "pipelines/cancel_data_set": "Cancelled the data set of {it}",
  "pipelines/forget": "Forgot the profile[ {profile}] of {it}",

  "pipelines/capture": "Kept a frame of {it}",
  "pipelines/add_frames": "Added frames to {it}",
  "pipelines/remove_frame": "Removed frame[ {id}] of {it}",
  "pipelines/name_points": "Named the points of {it}",
  "pipelines/name_measures": "Named the angles and distances of {it}",
  "pipelines/set_plane": "Changed the plane of {it}",
  "pipelines/set_lens": "Changed the lens of {it}",
  "pipelines/set_body": "Changed the rigid body of {it}",
  "pipelines/confirm": "Confirmed the labels of frame[ {id}] on {it}",
};
const BOOKKEEPING = ["upload", "uploads", "revision", "still"];
const DECIMALS = 4;

/** `what` was done, and the `details` of the request that this leaves out. */
export function describeChange({ command, request }) {
  const path = command.split("/");
  const values = { ...readableFields(request), it: path.slice(1, -1).join("/") || path[0] };
  const sentence = SENTENCES[`${path[0]}/${path.at(-1)}`] ?? `${inWords(path.at(-1))} on {it}`;
  const what = sentence
    .replace(/\[(.*?\{(\w+)\})\]/g, (_, part, key) => (key in values ? part : ""))
    .replace(/\{(\w+)\}/g, (_, key) => values[key]);
  const rest = Object.entries(values).filter(([key]) => key !== "it" && !sentence.includes(`{${key}}`));
  return { what, details: rest.map(([key, value]) => `${inWords(key)}: ${value}`).join(" · ") };
}

function readableFields(request) {
  const fields = Object.entries(parse(request)).map(([key, value]) => [key, readable(value)]);
  return Object.fromEntries(fields.filter(([key, text]) => text && !BOOKKEEPING.includes(key)));
}

/** The log cuts a long request short. Its fields before the first list or object can still be read. */
function parse(request) {
  for (const text of [request, request.replace(/,?"\w+":[[{].*/, "}")]) {
    try {
      return JSON.parse(text);
    } catch {
      continue;
    }
  }
  return {};
}

/** Nothing for nested lists, such as coordinates, which nobody reads. */
function readable(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Number(value.toFixed(DECIMALS)));
  if (typeof value === "string") return value;
  const entries = Object.entries(value ?? {});
  if (entries.some(([, each]) => typeof each === "object")) return "";
  return entries.map(([key, each]) => (Array.isArray(value) ? "" : `${key} `) + readable(each)).join(", ");
}
