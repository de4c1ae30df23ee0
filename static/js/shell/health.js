// The health of a device or a pipeline, in full.
import { facts } from "../dom.js";
import { fixed, inWords, rounded } from "../format.js";
import { badge, describeState } from "../ui.js";

export function errorCounts(device) {
  const counts = Object.entries(device.errors).filter(([, count]) => count);
  return counts.map(([kind, count]) => `${inWords(kind).toLowerCase()}: ${count}`).join(", ");
}

/** Offline, nothing is known of a device's state or rate. */
export function deviceHealth(cell, name, offline) {
  return offline ? { ...cell.devices[name], state: "offline", rate_hz: null } : cell.devices[name];
}

export function deviceFacts(device) {
  const details = Object.entries(device.details).map(([key, value]) => [inWords(key), inOneLine(value)]);
  return facts({
    State: badge(...describeState(device.state)),
    Driver: device.driver,
    Rate: fixed(device.rate_hz, 0, "Hz"),
    ...Object.fromEntries(details),
    Errors: errorCounts(device) || "none",
    "Last error": device.last_error,
  });
}

export function pipelineFacts(health) {
  return facts({
    Model: health.model,
    Rate: fixed(health.rate_hz, 0, "Hz"),
    Latency: `${rounded(health.latency_ms)} ms`,
    "Slowest 1%": `${rounded(health.latency_p99_ms)} ms`,
    Skipped: health.drops || null,
    Restarts: health.restarts || null,
    "Last error": health.last_error,
  });
}

function inOneLine(value) {
  if (value?.constructor === Object)
    return Object.entries(value)
      .map((pair) => pair.join(" "))
      .join(", ");
  return value == null ? null : [value].flat().join(", ");
}
