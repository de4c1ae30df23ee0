// Several completions of one prompt, a small plot for each channel.
import { canvas, colours, label, rem } from "../canvas.js";
import { setText } from "../dom.js";
import { action } from "../ui.js";
import { CHANNELS, PROMPT_ROWS } from "./terms.js";

const COLUMNS = 2;

export function mountCompletions(page, part) {
  let windows = [];
  const view = canvas(part("completions"), (context, width, height) => {
    if (!windows.length) {
      const style = { colour: colours.muted, align: "center" };
      return label(context, "The prompt and its completions appear here.", width / 2, height / 2, style);
    }
    const [heading, lanes] = [1.4 * rem, CHANNELS / COLUMNS];
    const [wide, high] = [width / COLUMNS, (height - heading) / lanes];
    for (let column = 0; column < COLUMNS; column++) {
      const end = column * wide + 0.5 * rem + ((PROMPT_ROWS - 1) / (windows[0].length - 1)) * (wide - rem);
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
  action(part("generate"), async (values) => {
    const made = await page.command("generate", { ...values, intent: values.intent || null });
    windows = [made.samples, ...made.alternatives];
    setText(part("made"), `Completed as ${made.intent}, with seed ${made.seed}.`);
    view.redraw();
  });
}

function drawChannel(context, width, height, channel, windows) {
  const series = windows.map((rows) => rows.map((row) => row[channel]));
  const highest = 50 * Math.ceil(Math.max(...series.flat(), 1) / 50);
  function line(values, from, to, colour, opacity) {
    context.beginPath();
    for (let row = from; row < to; row++) {
      context.lineTo((row / (values.length - 1)) * width, height - (values[row] / highest) * (height - 0.9 * rem));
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
