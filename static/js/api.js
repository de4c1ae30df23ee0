// Commands and files, over HTTP.

/** The daemon's own explanation of why it did not do something. */
export class Refusal extends Error {
  constructor(message, code = 0) {
    super(message);
    this.code = code;
  }
}

/** The address of a command that only reads, for a link or a picture. A list repeats its key. */
export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  return `/api/v1/${path}${pairs.length ? "?" : ""}${new URLSearchParams(pairs)}`;
}

/** `fetch`, which throws a `Refusal` unless all went well. */
export async function request(address, options = {}) {
  const response = await fetch(address, options).catch(() => {
    throw new Refusal("The cell does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(problem.error, response.status);
}

export async function command(path, values = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(values) };
  return (await request(url(path), options)).json();
}

/** Send a file, and give the id that later commands know it by. */
export async function upload(file) {
  const response = await request(url("uploads", { name: file.name }), { method: "POST", body: file });
  return (await response.json()).upload;
}

/** Save the file that a command answers with. Unlike a plain link, this throws if the command is refused. */
export async function download(path, query = {}) {
  const response = await request(url(path, query));
  const name = response.headers.get("content-disposition")?.split("''")[1] ?? "";
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: decodeURIComponent(name) }).click();
  URL.revokeObjectURL(href);
}
