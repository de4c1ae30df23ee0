// Records training data: the pen's pointer events are the true positions of the IMU that is fixed to it.
import { canvas, colours, label, rem } from "../canvas.js";
import { setText } from "../dom.js";
import { duration } from "../format.js";
import { recordButton } from "../shell/record.js";
import { isOperator, showError } from "../ui.js";

const SEND_MS = 100;
const MAX_POINTS = 1000; // in one message
const INK_POINTS = 600;
const ENOUGH_S = 120;

export function mountTablet(page, find) {
  const sheet = find("sheet");
  let [recording, pen, waiting, ink] = [false, null, [], []];
  const unixS = (pageMs) => (performance.timeOrigin + pageMs) / 1000;

  const view = canvas(sheet, (context, width, height) => {
    const prompt = recording ? "Move the pen here" : "Start recording, then move the pen here";
    if (!ink.length) label(context, prompt, width / 2, height / 2, { colour: colours.muted, align: "center" });
    const strokeStyle = recording ? colours.accent : colours.muted;
    Object.assign(context, { strokeStyle, lineWidth: 0.15 * rem, lineJoin: "round" });
    for (const point of ink) context.lineTo(...point);
    context.stroke();
  });

  sheet.addEventListener("pointermove", (event) => {
    // A palm that lies on the sheet is a pointer too, and must not take the trace from the pen.
    if (pen && pen.id !== event.pointerId && event.pointerType !== "pen") return;
    const box = sheet.getBoundingClientRect();
    const mmPerPx = Number(sheet.dataset.widthMm) / box.width;
    const merged = event.getCoalescedEvents?.() ?? []; // only on localhost and https
    for (const { clientX, clientY, timeStamp } of merged.length ? merged : [event]) {
      pen = { id: event.pointerId, mm: [(clientX - box.left) * mmPerPx, (box.bottom - clientY) * mmPerPx] };
      if (recording && isOperator) waiting.push([unixS(timeStamp), ...pen.mm]);
      ink.push([clientX - box.left, clientY - box.top]);
    }
    ink = ink.slice(-INK_POINTS);
    view.redraw();
  });
  sheet.addEventListener("pointerleave", ({ pointerId }) => {
    if (pointerId !== pen?.id) return;
    [pen, ink] = [null, []];
    view.redraw();
  });

  function send() {
    const sent_s = unixS(performance.now());
    if (recording && pen && !waiting.length) waiting.push([sent_s, ...pen.mm]); // a resting pen fires no events
    const points = waiting.splice(0).slice(-MAX_POINTS);
    if (!points.length) return;
    page.command("trace", { sent_s, points }).catch(showError);
  }

  function show(now) {
    recording = now;
    view.redraw();
  }

  async function measure() {
    const { seconds, moving_seconds, min_seconds } = await page.command("traced");
    const amount = `${duration(seconds)} of the pen's trace`;
    if (seconds < min_seconds) return { amount: `${amount}, and ${min_seconds} s are needed`, enough: false };
    if (!moving_seconds) return { amount: "the IMU never moved with the pen", enough: false };
    return { amount, enough: true };
  }

  page.onHealth(({ workflow: { traced } }) => {
    find("enough").value = traced.seconds / ENOUGH_S;
    setText(find("traced"), traced.seconds ? `${duration(traced.seconds)} traced` : "");
  });
  recordButton(find("record"), page.name, { label: "Start recording", show, measure });
  if (isOperator) setInterval(send, SEND_MS);
}
