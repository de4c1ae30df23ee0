// What a pipeline's panel and page are given: its name, commands, results and health.
import { command, download, url } from "../api.js";
import { follow, onStatus, status, subscribe } from "../stream.js";

const KINDS = JSON.parse(document.getElementById("kinds").textContent);
const NOTHING_YET = { state: "stale", detail: "the recording has no result here", running: true, workflow: {} };

export function pipelineHandle(name) {
  return {
    ...described(name, status.pipelines[name]),
    command: (verb, values, options) => command(`pipelines/${name}/${verb}`, values, options),
    download: (verb, query) => download(`pipelines/${name}/${verb}`, query),
    follow: (load, ...otherSubjects) => follow([`pipelines/${name}`, ...otherSubjects], load),
    onHealth: (listener) => onStatus((cell) => listener(cell.pipelines[name])),
  };
}

/** The same for a pipeline in a recording, which must never reach the live one of its name. */
export function recordedHandle(name, facts) {
  return {
    ...described(name, facts),
    command: () => Promise.reject(new Error("This is a recording.")),
    follow: () => async () => {},
    onHealth(listener) {
      listener(NOTHING_YET);
      return subscribe(`${name}.journal`, ({ health }) => listener(health));
    },
  };
}

function described(name, { kind, device }) {
  return {
    name,
    kind,
    device,
    title: KINDS[kind]?.title,
    /** The kind's own `panel` or `page` script, if it has one. */
    script: (which) => (KINDS[kind]?.[which] ? import(`../${kind}/${which}.js`) : null),
    url: (verb, query) => url(`pipelines/${name}/${verb}`, query),
    onResult: (listener) => subscribe(name, listener),
  };
}
