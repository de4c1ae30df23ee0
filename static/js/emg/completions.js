// Several completions of one prompt, a small plot for each channel.
import { save, upload } from "../api.js";
import { canvas, colours, label, rem } from "../canvas.js";
import { setText } from "../dom.js";
import { action } from "../ui.js";
import { CHANNELS, PROMPT_ROWS, ROW_S, WINDOW_ROWS } from "./terms.js";

const NARROW_REM = 30;
const NAMES = Array.from({ length: CHANNELS }, (_, channel) => `emg${channel}`);
const BETWEEN_ROWS = 99; // a gap in time, so that the windows are read apart again

export function mountCompletions(page, find) {
  const form = find("generate");
  let [windows, intent, seed] = [[], null, null];
  const view = canvas(find("completions"), (context, width, height) => {
    if (!windows.length) {
      const style = { colour: colours.muted, align: "center" };
      return label(context, "The completions appear here.", width / 2, height / 2, style);
    }
    const columns = width < NARROW_REM * rem ? 1 : 2;
    const [heading, lanes] = [1.4 * rem, CHANNELS / columns];
    const [wide, high] = [width / columns, (height - heading) / lanes];
    for (let column = 0; column < columns; column++) {
      const end = column * wide + 0.5 * rem + ((PROMPT_ROWS - 1) / (WINDOW_ROWS - 1)) * (wide - rem);
      context.fillStyle = colours.line;
      context.fillRect(end, 0, 1, height - 0.5 * rem);
      label(context, "Real, 1.5 s", end - 0.5 * rem, 0.9 * rem, { size: 0.8, align: "right" });
      label(context, "Generated, 1.06 s", end + 0.5 * rem, 0.9 * rem, { size: 0.8, colour: colours.warn });
    }
    for (let channel = 0; channel < CHANNELS; channel++) {
      context.save();
      context.translate(Math.floor(channel / lanes) * wide + 0.5 * rem, heading + (channel % lanes) * high + 0.5 * rem);
      drawChannel(context, wide - rem, high - rem, channel, windows);
      context.restore();
    }
  });
  const prompt = () => windows[0].slice(0, PROMPT_ROWS);

  function show(shown, text) {
    windows = shown;
    setText(find("made"), text);
    find("kept").hidden = false;
    find("save").hidden = windows[0].length === PROMPT_ROWS;
    view.redraw();
  }

  action(form, async (values) => {
    const kept = find("keep").checked;
    const request = { ...values, prompt: kept ? prompt() : null, intent: values.intent || (kept ? intent : null) };
    const made = await page.command("generate", request);
    ({ intent, seed } = made);
    show([made.samples, ...made.alternatives], `Completed as ${intent}, with seed ${seed}.`);
  });
  action(find("prompt-file"), async ([file]) => {
    if (!file) return;
    find("prompt-file").value = "";
    const read = await page.command("read_prompt", { upload: await upload(file) });
    [intent, find("keep").checked] = [null, true];
    show([read.prompt], `The prompt is ${file.name}. Choose its intent, and generate.`);
  });
  action(find("save-prompt"), () => saveTable("prompt.csv", NAMES, prompt()));
  action(find("save"), () => {
    const time = (number, row) => ((number * (WINDOW_ROWS + BETWEEN_ROWS) + row) * ROW_S).toFixed(2);
    const cell = `"${intent.replaceAll('"', '""')}"`;
    const rows = windows.flatMap((rows, number) => rows.map((levels, row) => [time(number, row), ...levels, cell]));
    saveTable(`${intent} seed ${seed}.csv`, ["t_s", ...NAMES, "intent"], rows);
  });
}

function saveTable(name, columns, rows) {
  save(new Blob([[columns, ...rows].join("\n"), "\n"], { type: "text/csv" }), name);
}

function drawChannel(context, width, height, channel, windows) {
  const series = windows.map((rows) => rows.map((row) => row[channel]));
  const highest = 50 * Math.ceil(Math.max(...series.flat(), 1) / 50);
  function line(values, from, to, colour, opacity) {
    context.beginPath();
    for (let row = from; row < to; row++) {
      context.lineTo((row / (WINDOW_ROWS - 1)) * width, height - (values[row] / highest) * (height - 0.9 * rem));
    }
    Object.assign(context, { strokeStyle: colour, globalAlpha: opacity, lineWidth: 0.08 * rem });
    context.stroke();
  }
  context.fillStyle = colours.line;
  context.fillRect(0, height, width, 1);
  label(context, `emg${channel}, 0 to ${highest}`, 0, 0.4 * rem, { colour: colours.muted, size: 0.75 });
  line(series[0], 0, PROMPT_ROWS, colours.text, 1);
  for (const values of series) line(values, PROMPT_ROWS - 1, values.length, colours.warn, series.length ** -0.35);
}
