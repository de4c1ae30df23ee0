// Numbers and times as people read them. A missing value is a dash.

const DASH = "–";
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function fixed(value, digits = 0, unit = "") {
  if (value == null) return DASH;
  const text = value
    .toFixed(digits)
    .replace(/^-(?=[0.]+$)/, "")
    .replace("-", "−");
  return unit ? `${text} ${unit}` : text;
}

export function percent(share, digits = 0) {
  return share == null ? DASH : `${fixed(share * 100, digits)}%`;
}

/** Three significant digits, for a value of any size. */
export function rounded(value) {
  if (value == null) return DASH;
  return Number.isInteger(value) || Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

export function bytes(count) {
  const power = Math.floor(Math.log2(Math.max(count, 1)) / 10);
  return fixed(count / 1024 ** power, power ? 1 : 0, BYTE_UNITS[power]);
}

export function duration(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours) return `${hours} h ${minutes} min`;
  return `${minutes ? `${minutes} min ` : ""}${Math.floor(seconds % 60)} s`;
}

export function dateTime(unixSeconds) {
  return DATE_TIME.format(unixSeconds * 1000);
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const UNITS = { deg: "°", mm: "mm", px: "px", ms: "ms", hz: "Hz" };

/** A key of the API as a label: "mean_deg" is "Mean (°)". */
export function inWords(key) {
  const words = key.split("_");
  const unit = words.length > 1 && Object.hasOwn(UNITS, words.at(-1)) ? ` (${UNITS[words.pop()]})` : "";
  return capitalised(words.join(" ")).replace(/\b(auc|crps|rms|r2)\b/gi, (letters) => letters.toUpperCase()) + unit;
}
