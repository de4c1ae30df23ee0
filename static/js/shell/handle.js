// What a pipeline's panel and page are given: its name, commands, results and health.
import { command, url } from "../api.js";
import { follow, onStatus, status, subscribe } from "../stream.js";

const KINDS = JSON.parse(document.getElementById("kinds").textContent);

export function pipelineHandle(name) {
  const { kind, device } = status.pipelines[name];
  return {
    name,
    kind,
    title: KINDS[kind].title,
    /** The kind's own `panel` or `page` script, if it has one. */
    script: (which) => (KINDS[kind][which] ? import(`../${kind}/${which}.js`) : null),
    device,
    command: (verb, values, options) => command(`pipelines/${name}/${verb}`, values, options),
    url: (verb, query) => url(`pipelines/${name}/${verb}`, query),
    follow: (load, ...otherSubjects) => follow([`pipelines/${name}`, ...otherSubjects], load),
    onResult: (listener) => subscribe(name, listener),
    onHealth: (listener) => onStatus((cell) => listener(cell.pipelines[name], cell.devices[device])),
  };
}
