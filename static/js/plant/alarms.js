// This cell's alarms: the active ones, then those that ended last.
import { command } from "../api.js";
import { fill, h, prose, table } from "../dom.js";
import { dateTime, duration } from "../format.js";
import { dismissButton } from "../shell/alarms.js";
import { follow } from "../stream.js";
import { badge } from "../ui.js";

const ENDINGS = { cleared: "", dismissed: ", until dismissed", shutdown: ", until CellSense stopped" };

export function mountAlarms(parent) {
  follow("alarms", async () => {
    const { active, ended } = await command("alarms/list", { limit: 20 });
    const headings = ["Began", "Lasted", "Source", "Cause", "Remedy", ""];
    fill(parent, table(headings, [...active, ...ended].map(row), "Nothing has needed a person yet."));
  });
}

function row(alarm) {
  return [
    dateTime(Date.parse(alarm.started_utc) / 1000),
    alarm.ended_by ? duration(alarm.duration_s) + ENDINGS[alarm.ended_by] : badge("Active", "bad"),
    alarm.source,
    h("span", prose(alarm.cause)),
    h("span.muted", prose(alarm.remedy)),
    (!alarm.ended_by && dismissButton(alarm)) || "",
  ];
}
