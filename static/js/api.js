// Commands and files, over HTTP. No request waits for ever.

const START_WITHIN_MS = 5000;
const ANSWER_WITHIN_MS = 30_000;
const SLOW_ANSWER_WITHIN_MS = 15 * 60_000;
const CHECK_EVERY_MS = 250;
const NO_ANSWER =
  "The cell did not answer. If it had not begun this, it will not do it later. Check before you try again.";

let lastStatus = { daemonS: 0, pageMs: 0 };

/** Why something was not done. `code` is the HTTP status, or 0 for no answer. A conflict has the `current` state. */
export class Refusal extends Error {
  constructor(message, code = 0, current = null) {
    super(message);
    this.code = code;
    this.current = current;
  }
}

/** Each status shows that the daemon is alive, and what its clock says. */
export function noteDaemonTime(daemonS) {
  lastStatus = { daemonS, pageMs: performance.now() };
}

/** The address of a command that only reads, for a link or a picture. A list repeats its key. */
export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  return `/api/v1/${path}${pairs.length ? "?" : ""}${new URLSearchParams(pairs)}`;
}

/** `fetch`, which gives up when the daemon falls silent or takes too long. A `slow` request may take minutes. */
export async function fetchInTime(address, { slow = false, ...options } = {}) {
  const [controller, sentMs] = [new AbortController(), performance.now()];
  const watchdog = setInterval(() => {
    const silent = performance.now() - Math.max(sentMs, lastStatus.pageMs) > START_WITHIN_MS;
    if (silent || performance.now() - sentMs > (slow ? SLOW_ANSWER_WITHIN_MS : ANSWER_WITHIN_MS)) controller.abort();
  }, CHECK_EVERY_MS);
  // A frozen daemon reads the request when it wakes, long after the page gave up. This makes it refuse then.
  const deadlineS = lastStatus.daemonS + (sentMs - lastStatus.pageMs + START_WITHIN_MS) / 1000;
  const headers = { ...options.headers, "cellsense-deadline": deadlineS.toFixed(3) };
  try {
    const response = await fetch(address, { ...options, headers, signal: controller.signal });
    return new Response(await response.blob(), response);
  } catch {
    throw new Refusal(NO_ANSWER);
  } finally {
    clearInterval(watchdog);
  }
}

/** `fetchInTime`, which throws a `Refusal` unless all went well. */
export async function request(address, options) {
  const response = await fetchInTime(address, options);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(problem.error, response.status, problem.current);
}

/** A command that works on an upload counts as `slow`. */
export async function command(path, values = {}, { slow = Boolean(values.upload ?? values.uploads) } = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(values) };
  return (await request(url(path), { ...options, slow })).json();
}

/** Send a file, and give the id that later commands know it by. */
export async function upload(file) {
  const response = await request(url("uploads", { name: file.name }), { method: "POST", body: file, slow: true });
  return (await response.json()).upload;
}

/** Save the file that a command answers with. Unlike a plain link, this throws if the command is refused. */
export async function download(path, query = {}) {
  const response = await request(url(path, query), { slow: true });
  const name = response.headers.get("content-disposition")?.split("''")[1] ?? "";
  save(await response.blob(), decodeURIComponent(name));
}

/** Hand a blob to the browser as a download. */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
