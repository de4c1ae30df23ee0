// The API's reference, drawn from the cell's own OpenAPI description.
import { fetchInTime, request } from "../api.js";
import { fill, h, prose } from "../dom.js";
import { button } from "../ui.js";
import { Schemas } from "./schema.js";

const JSON_TYPE = "application/json";
const SHOWN_CHARACTERS = 6000;

export async function mount(main) {
  const api = await (await request("/openapi.json")).json();
  const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method: method.toUpperCase() })),
  );
  fill(main.querySelector("#introduction"), paragraphs(api.info.description));

  const search = main.querySelector("#search");
  search.oninput = () => {
    const wanted = search.value.trim().toLowerCase();
    const found = operations.filter(({ path, summary }) => `${path} ${summary}`.toLowerCase().includes(wanted));
    const groups = [...new Set(found.map(({ tags }) => tags[0]))];
    const entries = (group) => found.filter(({ tags }) => tags[0] === group).map((operation) => entry(operation, api));
    const cards = groups.map((group) => h(".card", { id: `group-${group}` }, h("h2", group), h("div", entries(group))));
    fill(
      main.querySelector("#contents"),
      groups.map((group) => h("a", { href: `#group-${group}` }, group)),
    );
    fill(main.querySelector("#operations"), cards.length ? cards : h("p.empty", "Nothing matches."));
  };
  search.oninput();
}

function paragraphs(text = "") {
  return text
    .split("\n\n")
    .filter(Boolean)
    .map((paragraph) => h("p", prose(paragraph)));
}

function entry(operation, api) {
  const { method, path, summary } = operation;
  const verb = h(`span.method.${method === "GET" ? "good" : "info"}`, method);
  const details = h("details.operation", h("summary", verb, h("code", path), h("span", prose(summary))));
  details.addEventListener("toggle", () => details.append(explanation(operation, api)), { once: true });
  return details;
}

function explanation(operation, api) {
  const schemas = new Schemas(api.components.schemas);
  const body = operation.requestBody?.content[JSON_TYPE]?.schema;
  const [[replyType, reply]] = Object.entries(operation.responses[200].content);
  const takesFile = operation.requestBody && !body;
  const example = body && JSON.stringify(schemas.example(body));
  const target =
    operation.path + (operation.parameters ? `?${operation.parameters.map(({ name }) => `${name}=…`).join("&")}` : "");
  const curl = [
    "curl",
    api.security.length > 0 && '-H "Authorization: Bearer $TOKEN"',
    body && `-d '${example}'`,
    takesFile && "--data-binary @FILE",
    `'${location.origin}${target}'`,
  ];
  return h(
    ".stack",
    paragraphs(operation.description),
    h("pre", curl.filter(Boolean).join(" ")),
    body && [h("h3", "Request"), schemas.table(body, true)],
    h("h3", "Reply"),
    reply.schema.$ref ? schemas.table(reply.schema, false) : h("p.muted", replyType === "*/*" ? "A file." : replyType),
    reply.schema.format !== "binary" && !takesFile && sendForm(operation, example),
  );
}

function sendForm({ method, path, description = "" }, example) {
  const reads = method === "GET" || description.endsWith("Access: viewer.");
  const body = example && h("input.grow", { value: example, spellcheck: false, "aria-label": "Request body" });
  const answer = h("pre", { hidden: true });
  const send = async () => {
    const response = await fetchInTime(path, { method, body: body?.value, slow: true });
    const isJson = response.headers.get("content-type") === JSON_TYPE;
    const text = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
    const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}\n…` : text;
    fill(answer, h(`strong.${response.ok ? "good" : "bad"}`, response.status), "\n", shown).hidden = false;
  };
  const warning = !reads && h("span.warn", "This acts on the live cell.");
  return [h(".row", body, button("Send", send, { viewer: reads, repeats: false }), warning), answer];
}
