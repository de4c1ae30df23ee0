// Several completions of one prompt, a small plot for each channel.
import { canvas, colours, label, rem } from "../canvas.js";
import { setText } from "../dom.js";
import { action } from "../ui.js";
import { CHANNELS, PROMPT_ROWS } from "./terms.js";

const COLUMNS = 4;

export function mountCompletions(page, part) {
  let windows = [];
  const view = canvas(part("completions"), (context, width, height) => {
    if (!windows.length) {
      const style = { colour: colours.muted, align: "center" };
      return label(context, "The prompt and its completions appear here.", width / 2, height / 2, style);
    }
    const [wide, high] = [width / COLUMNS, (height * COLUMNS) / CHANNELS];
    for (let channel = 0; channel < CHANNELS; channel++) {
      context.save();
      context.translate((channel % COLUMNS) * wide + 0.5 * rem, Math.floor(channel / COLUMNS) * high + 0.5 * rem);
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
  const highest = Math.max(...series.flat(), 50);
  function line(values, from, to, colour, opacity) {
    context.beginPath();
    for (let row = from; row < to; row++) {
      context.lineTo((row / (values.length - 1)) * width, height - (values[row] / highest) * (height - 1.3 * rem));
    }
    Object.assign(context, { strokeStyle: colour, globalAlpha: opacity, lineWidth: 0.08 * rem });
    context.stroke();
  }
  context.fillStyle = colours.line;
  context.fillRect(0, height, width, 1);
  label(context, `emg${channel}, up to ${highest}`, 0, 0.4 * rem, { colour: colours.muted, size: 0.75 });
  line(series[0], 0, PROMPT_ROWS, colours.text, 1);
  for (const values of series) line(values, PROMPT_ROWS - 1, values.length, colours.warn, series.length ** -0.35);
}
