// The page's one WebSocket. It carries the subscribed topics, and reconnects by itself.
import { noteDaemonTime, Refusal, request, url } from "./api.js";
import { showError } from "./ui.js";

const RETRY_MS = 500;
const STATUS_TIMEOUT_MS = 3000; // the status comes every second, and a pulled cable does not close the socket
const CLOCK_DRIFT_MS = 1; // the most that two clocks move apart from one status to the next
const BATCH_MS = 50; // the number of messages costs a browser more CPU than their size
const SUBSCRIBE_DELAY_MS = 30; // so that subscriptions made together open only one socket
const CHANGES = "status.changes";

const listeners = new Map();
const followers = new Set();
const connectionListeners = new Set();
let socket = null;
let socketTopics = [];
let timer = 0;
let shortestDelayMs = Infinity;
let newestStatusS = -Infinity;
let connected = null;
let showsRecording = false;

/** The newest status of the cell. It is there from the start. */
export let status = JSON.parse(document.getElementById("first-status").textContent);
noteDaemonTime(status.t_s);

/** Call `listener` with each message of a topic. Gives the function that ends this. */
export function subscribe(topic, listener) {
  if (!listeners.has(topic)) listeners.set(topic, new Set());
  listeners.get(topic).add(listener);
  reopenIfTopicsChanged();
  return () => {
    listeners.get(topic).delete(listener);
    reopenIfTopicsChanged();
  };
}

/** Call `listener` now, and with each new status. */
export function onStatus(listener) {
  listener(status);
  return subscribe("status", listener);
}

/** Show at once what a command did. Statuses from before it may still be on their way, and are then left out. */
export async function refreshStatus() {
  deliver({ ...(await fetchStatus()), topic: "status" });
}

/**
 * Call the async `load` now, after each change to a subject that begins with one of `subjects`, and whenever the
 * socket reopens, since a change may have been missed. Calls never overlap, and a failure is shown. Gives the function
 * that asks for one more call, and waits for it.
 */
export function follow(subjects, load) {
  let newest = Promise.resolve();
  let queued = false;
  function reload() {
    if (queued) return newest;
    queued = true;
    newest = newest.then(async () => {
      queued = false;
      try {
        await load();
      } catch (error) {
        if (!(error instanceof Refusal)) reportError(error);
        else if (error.code) showError(error);
        else if (connected) setTimeout(reload, RETRY_MS); // offline, it is called again on reconnection
      }
    });
    return newest;
  }
  subscribe(CHANGES, ({ subject }) => [subjects].flat().some((each) => subject.startsWith(each)) && reload());
  followers.add(reload);
  reload();
  return reload;
}

/** Hold a control such as the clutch. Gives the function that closes its socket, which releases it. */
export function hold(path) {
  const holder = connect({ topics: "" });
  holder.onopen = () => holder.send(JSON.stringify({ command: path, request: { held: true } }));
  holder.onmessage = (event) => {
    const { error, code } = JSON.parse(event.data);
    if (error) showError(new Refusal(error, code));
  };
  return () => holder.close();
}

/** Call `listener(connected)` whenever the connection is made or lost. Gives the function that ends this. */
export function onConnection(listener) {
  connectionListeners.add(listener);
  return () => connectionListeners.delete(listener);
}

/** Like `onStatus`, and once more when the connection is lost: `listener(status, offline)`. */
export function onStatusOrLoss(listener) {
  const call = () => listener(status, connected === false);
  const endings = [onStatus(call), onConnection((now) => now || call())];
  return () => endings.forEach((end) => end());
}

/** From now on only the cell's status is live. Gives `deliver(topic, message)`, for a recording's messages. */
export function playInstead() {
  showsRecording = true;
  return (topic, message) => isStatus(topic) || deliver({ ...message, topic });
}

function isStatus(topic) {
  return topic === "status" || topic === CHANGES;
}

function reopenIfTopicsChanged() {
  setTimeout(() => {
    if (connected !== false && String(wantedTopics()) !== String(socketTopics)) open();
  }, SUBSCRIBE_DELAY_MS);
}

function wantedTopics() {
  return [...listeners.keys()].filter((topic) => listeners.get(topic).size && (isStatus(topic) || !showsRecording));
}

async function fetchStatus() {
  return (await request(url("status"))).json();
}

function connect(query) {
  return new WebSocket(location.origin.replace("http", "ws") + url("stream", query));
}

function open() {
  close();
  socketTopics = wantedTopics();
  shortestDelayMs = Infinity;
  socket = connect({ topics: socketTopics.join(), batch_ms: BATCH_MS });
  socket.onmessage = (event) => [JSON.parse(event.data)].flat().forEach(receive);
  socket.onopen = () => followers.forEach((reload) => reload());
  socket.onclose = loseConnection;
  timer = setTimeout(loseConnection, 3 * STATUS_TIMEOUT_MS);
}

function close() {
  clearTimeout(timer);
  if (!socket) return;
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
}

function receive(message) {
  if (message.topic === "status") keepAlive(message.t_s);
  deliver(message);
}

function keepAlive(daemonS) {
  noteDaemonTime(daemonS);
  clearTimeout(timer);
  // A slow network or browser shows a backlog as if it were live. So a late status shortens the timeout.
  const delayMs = performance.now() - 1000 * daemonS;
  shortestDelayMs = Math.min(shortestDelayMs + CLOCK_DRIFT_MS, delayMs);
  timer = setTimeout(loseConnection, STATUS_TIMEOUT_MS - (delayMs - shortestDelayMs));
  setConnected(true);
}

function deliver(message) {
  if (message.topic === "status") {
    if (message.t_s < newestStatusS) return;
    [status, newestStatusS] = [message, message.t_s];
  }
  for (const listener of listeners.get(message.topic) ?? []) {
    try {
      listener(message);
    } catch (error) {
      reportError(error); // one panel's mistake must not freeze the others
    }
  }
}

function loseConnection() {
  close();
  newestStatusS = -Infinity; // the daemon's clock starts again with its machine
  setConnected(false);
  timer = setTimeout(reconnect, RETRY_MS);
}

/** A refused WebSocket does not tell a script why, so ask over HTTP first. */
async function reconnect() {
  try {
    if (configuration(await fetchStatus()) === configuration(status)) open();
    else location.reload();
  } catch (error) {
    if (error.code === 401) location.reload(); // which leads to the sign-in page
    else loseConnection();
  }
}

function configuration({ name, version, devices, pipelines }) {
  const feeds = Object.entries(pipelines).map(([pipeline, { kind, device }]) => [pipeline, kind, device]);
  return JSON.stringify([name, version, Object.keys(devices), feeds]);
}

function setConnected(now) {
  if (connected === now) return;
  connected = now;
  connectionListeners.forEach((listener) => listener(now));
  if (now) reopenIfTopicsChanged(); // a tab may have been opened while the socket was connecting
}

subscribe("status", () => {}); // every page needs it, to tell that the connection is alive
