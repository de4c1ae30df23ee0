// Records training data: the pen's pointer events are the true positions of the IMU that is fixed to it.
import { command } from "../api.js";
import { canvas, colours, rem } from "../canvas.js";
import { setText } from "../dom.js";
import { duration } from "../format.js";
import { action, showError } from "../ui.js";

const SEND_MS = 100;
const MAX_POINTS = 1000; // in one message
const INK_POINTS = 600;

export function mountTablet(page, find) {
  const [sheet, toggle] = [find("sheet"), find("record")];
  let [timer, pen, waiting, ink, tracedS] = [0, null, [], [], 0];
  const seconds = (pageMs) => (performance.timeOrigin + pageMs) / 1000;

  const view = canvas(sheet, (context) => {
    Object.assign(context, { strokeStyle: timer ? colours.accent : colours.muted, lineWidth: 0.15 * rem });
    for (const point of ink) context.lineTo(...point);
    context.stroke();
  });

  sheet.addEventListener("pointermove", (event) => {
    const box = sheet.getBoundingClientRect();
    const mmPerPx = Number(sheet.dataset.widthMm) / box.width;
    const merged = event.getCoalescedEvents?.() ?? []; // only on localhost and https
    for (const { clientX, clientY, timeStamp } of merged.length ? merged : [event]) {
      pen = [(clientX - box.left) * mmPerPx, (box.bottom - clientY) * mmPerPx];
      if (timer) waiting.push([seconds(timeStamp), ...pen]);
      ink.push([clientX - box.left, clientY - box.top]);
    }
    ink = ink.slice(-INK_POINTS);
    view.redraw();
  });
  sheet.addEventListener("pointerleave", () => ([pen, ink] = [null, []]));

  function send() {
    const sent_s = seconds(performance.now());
    if (!waiting.length && pen) waiting.push([sent_s, ...pen]); // a resting pen fires no events
    if (!waiting.length) return;
    page.command("trace", { sent_s, points: waiting.splice(0).slice(-MAX_POINTS) }).then(() => {
      tracedS += SEND_MS / 1000;
      setText(find("traced"), `${duration(tracedS)} traced`);
    }, showError);
  }

  function setRecording(recording) {
    clearInterval(timer);
    timer = recording ? setInterval(send, SEND_MS) : 0;
    setText(toggle, recording ? "Stop recording" : "Start recording");
  }

  action(toggle, async () => {
    if (timer) {
      setRecording(false);
      await command("recordings/stop");
      return "Recording saved. Train on it in the Train tab.";
    }
    await command("recordings/start", { topics: [page.name] });
    tracedS = 0;
    setRecording(true);
  });
}
