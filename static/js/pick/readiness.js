// Whether the robot may pick right now, for the wizard. A confirmed calibration is only one of the conditions.
import { fill, setText, whenChanged } from "../dom.js";
import { capitalised } from "../format.js";
import { onStatusOrLoss } from "../stream.js";
import { badge } from "../ui.js";

const OUTDATED = { camera_moved: "Bin or camera moved", bin_moved: "Bin moved", resized: "Other picture size" };

export function showReadiness(page, find) {
  const showBadge = whenChanged((text, tone) => fill(find("live"), badge(text, tone)));
  onStatusOrLoss((cell, offline) => {
    const { state, detail, workflow } = cell.pipelines[page.name];
    const alarms = cell.alarms.filter(({ source }) => source === page.name || source === "storage");
    const outdated = alarms.find(({ code }) => OUTDATED[code]);
    if (offline) showBadge("Unknown", "");
    else if (outdated) showBadge(OUTDATED[outdated.code], "warn");
    else if (workflow.calibrated) showBadge("Calibrated", "good");
    else showBadge("Not calibrated", "warn");

    const advice = alarms.map(({ cause, remedy }) => `${cause} ${remedy}`).join(" ");
    let problem = state === "ok" ? advice : `No picks are given. ${capitalised(detail ?? state)}.`;
    if (offline) problem = "Without a connection, it is not known whether the robot may pick.";
    setText(find("readiness"), problem || "The robot may pick.");
    find("readiness").className = `notice ${problem ? "warn" : "good"}`;
  });
}
