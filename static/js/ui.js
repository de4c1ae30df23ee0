// Controls that carry out commands, and the messages that they show.
import { h } from "./dom.js";

const TOAST_MS = { good: 4000, warn: 8000, bad: 12000 };
const MAX_TOASTS = 4;
const CATCH_UP_MS = 1500; // by then the status, which comes every second, shows what was sent

export const isOperator = document.body.dataset.role === "operator";

/** The options of an action that a viewer may use too, and that a double tap does once, such as a download. */
export const READS_ONCE = { viewer: true, repeats: false };

/** Warnings and errors go into the open dialog, if there is one, since it covers the page. */
export function toast(text, tone = "good") {
  const inDialog = tone !== "good" && [...document.querySelectorAll("dialog[open] > .toasts")].at(-1);
  const toasts = inDialog || document.getElementById("toasts");
  const message = h(`.toast.${tone}`, { onclick: () => message.remove() }, text);
  const kept = [...toasts.children].filter((other) => other.textContent !== text).slice(1 - MAX_TOASTS);
  toasts.replaceChildren(...kept, message);
  setTimeout(() => message.remove(), TOAST_MS[tone]);
}

export function showError(error) {
  toast(error.message, "bad");
}

/**
 * Run `work` when a button is clicked, a form is submitted (with its values) or a field changes (with its value).
 * The control is busy meanwhile. An error is shown, and so is a string that `work` gives.
 * For a viewer it is disabled, unless `viewer` is set. A double tap counts twice only if it `repeats`, as Undo does.
 */
export function action(control, work, { viewer = false, repeats = viewer } = {}) {
  const type = { FORM: "submit", BUTTON: "click" }[control.tagName] ?? "change";
  if (!isOperator && !viewer) return disableForViewer(control);
  if (repeats) control.dataset.repeats = "";
  control.addEventListener(type, async (event) => {
    event.preventDefault();
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      const outcome = await work(type === "submit" ? valuesOf(control) : valueOf(control));
      if (typeof outcome === "string") toast(outcome);
    } catch (error) {
      showError(error);
    } finally {
      control.ariaBusy = null;
    }
  });
  return control;
}

/**
 * A field for one of the daemon's settings. Each change goes to the async `send(value)`, in order, and of those that
 * pile up the last. Gives `show(value)`, to call with the daemon's value: the field takes it unless the user is busy
 * there, and returns to it after a refusal.
 */
export function liveField(field, send) {
  let [actual, unsent] = [valueOf(field), []];
  let [typing, sending, catchingUp] = [false, false, null];

  function showActual() {
    if (!typing && !sending && !catchingUp) field[field.type === "checkbox" ? "checked" : "value"] = actual;
  }

  async function sendChanges() {
    sending = true;
    clearTimeout(catchingUp);
    catchingUp = null;
    try {
      while (unsent.length) {
        const outcome = await send(unsent.pop());
        if (typeof outcome === "string") toast(outcome);
      }
      catchingUp = setTimeout(() => {
        catchingUp = null;
        showActual();
      }, CATCH_UP_MS);
    } catch (error) {
      showError(error);
    }
    sending = false;
    showActual();
  }

  if (!isOperator) disableForViewer(field);
  field.addEventListener("input", () => (typing = true));
  field.addEventListener("blur", () => {
    typing = false;
    showActual();
  });
  field.addEventListener("change", () => {
    typing = false;
    if (valueOf(field) === null) return showActual(); // an emptied number
    unsent = [valueOf(field)];
    if (!sending) sendChanges();
  });
  return (value) => {
    actual = value;
    showActual();
  };
}

/** `look` is any of "primary", "danger", "quiet" and "small", joined by dots. */
export function button(label, work, { look = "", title = "", ...options } = {}) {
  return action(h(`button.${look}`, { type: "button", title }, label), work, options);
}

/** Whether the user agrees to something that cannot be undone. */
export function confirmed(question, verb = "Remove") {
  const answer = (value, look, label) => h(`button.${look}`, { onclick: () => dialog.close(value) }, label);
  const dialog = openDialog(h("p", question), h(".row.end", answer("", "", "Cancel"), answer("yes", "danger", verb)));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

export function openDialog(...content) {
  const controls = h("fieldset.stack.needs-cell", { disabled: document.body.dataset.connection === "lost" }, content);
  const leave = h("button.small", { onclick: () => dialog.close() }, "Leave");
  const offline = h(".row.spread.notice.bad.when-offline", "No connection to the cell.", leave);
  const dialog = h("dialog", { onclose: () => dialog.remove() }, offline, controls, h(".toasts", { role: "alert" }));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const STATES = {
  ok: ["Live", "good"],
  streaming: ["Streaming", "good"],
  connecting: ["Connecting", "warn"],
  calibrating: ["Calibrating", "info"],
  stale: ["No data", "warn"],
  stopped: ["Paused", ""],
  fault: ["Fault", "bad"],
  offline: ["Offline", "bad"],
  unloaded: ["Not shown", "bad"],
};

/** The words and the tone for the state of a device or a pipeline. */
export function describeState(state) {
  return Object.hasOwn(STATES, state) ? STATES[state] : [state, "warn"];
}

export function badge(text, tone = "") {
  return h(`span.badge.${tone}`, text);
}

function disableForViewer(control) {
  for (const each of control.elements ?? [control]) {
    Object.assign(each, { disabled: true, ariaDisabled: "true", title: "This needs an operator's token." });
  }
  return control;
}

function valuesOf(form) {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox" && field.hasAttribute("value")) {
      values[field.name] = [...(values[field.name] ?? []), ...(field.checked ? [field.value] : [])];
    } else if (field.type !== "radio" || field.checked) {
      values[field.name] = valueOf(field);
    }
  }
  return values;
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "file") return [...field.files];
  if (field.type === "number" || field.type === "range") return field.value === "" ? null : field.valueAsNumber;
  return field.value;
}
