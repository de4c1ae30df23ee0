// Eight channels of real envelope, with each completion drawn over what really followed, and the intent below.
import { canvas, colours, label, rem } from "../canvas.js";
import { h, setText } from "../dom.js";
import { percent } from "../format.js";
import { subscribe } from "../stream.js";
import { CHANNELS, describeIntent, PROMPT_ROWS, ROW_S } from "./terms.js";

const [PAST_S, FUTURE_S] = [4, 1];
const [QUIETEST, LOUDEST] = [12, 999];
const EVERY_ROWS = 2; // the median filter leaves nothing finer

export function mount(panel) {
  let [rows, completions, note] = [[], [], ""];
  const view = canvas(panel.stage, (context, width, height) => draw(context, width, height, rows, completions));

  const link = panel.commands.appendChild(h("a.button", { href: `/pipelines/${panel.name}#wearer` }));

  panel.onResult((result) => {
    if (result.status !== "ok") return;
    if (result.t_s < rows.at(-1)?.t_s) [rows, completions] = [[], []]; // another daemon, with another clock
    if (result.seq % EVERY_ROWS) return;
    rows.push(result);
    while (rows[0].t_s < result.t_s - PAST_S) rows.shift();
    const { word, tone } = describeIntent(result.intent);
    panel.readout(word, `${percent(result.probabilities[result.intent])} · ${note}`, tone);
    view.redraw();
  });
  subscribe(`${panel.name}.generated`, ({ status, t_s, samples }) => {
    if (status !== "ok") return;
    const timed = samples.map((envelope, row) => ({ envelope, t_s: t_s + (row + 1 - PROMPT_ROWS) * ROW_S }));
    // Each completion gives way to the next.
    const earlier = completions.map((old) => old.filter((row) => row.t_s < t_s && row.t_s > t_s - PAST_S));
    const newest = timed.slice(PROMPT_ROWS - 1).filter((_, row) => row % EVERY_ROWS === 0);
    completions = [...earlier.filter((old) => old.length), newest];
  });
  panel.onHealth(({ workflow }) => {
    note = workflow.wearer ? `${workflow.wearer}'s profile` : "any wearer";
    setText(link, workflow.check_offered ? "Check the fit" : "Wearer");
    link.classList.toggle("primary", Boolean(workflow.check_offered));
  });
}

function draw(context, width, height, rows, completions) {
  if (!rows.length) return;
  const now_s = rows.at(-1).t_s;
  const [left, top, strip] = [1.4 * rem, 1.6 * rem, 0.45 * rem];
  const lane = (height - top - 2 * strip) / CHANNELS;
  const x = (t_s) => left + ((t_s - now_s + PAST_S) / (PAST_S + FUTURE_S)) * (width - left);
  const loudness = (level) => Math.log(Math.max(level, QUIETEST) / QUIETEST) / Math.log(LOUDEST / QUIETEST);

  function trace(runs, colour, thickness) {
    context.beginPath();
    for (const run of runs.map((all) => all.filter((row) => row.t_s >= now_s - PAST_S))) {
      for (let channel = 0; channel < CHANNELS; channel++) {
        run.forEach(({ t_s, envelope }, index) => {
          const joined = index && t_s - run[index - 1].t_s < 0.25;
          const y = top + lane * (channel + 1 - loudness(envelope[channel]));
          context[joined ? "lineTo" : "moveTo"](x(t_s), y);
        });
      }
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: thickness * rem, lineJoin: "bevel" });
    context.stroke();
  }

  context.fillStyle = colours.card;
  context.fillRect(x(now_s), 0, width, height);
  context.fillStyle = colours.line;
  context.fillRect(x(now_s), 0, 1, height);
  for (let channel = 1; channel <= CHANNELS; channel++) context.fillRect(left, top + lane * channel, width, 1);
  trace([rows], colours.text, 0.08);
  trace(completions, colours.warn, 0.08);
  let since = rows[0];
  for (const row of rows) {
    if (row.intent === since.intent && row !== rows.at(-1)) continue;
    context.fillStyle = colours[describeIntent(since.intent).colour];
    context.fillRect(x(since.t_s), height - 1.5 * strip, x(row.t_s) - x(since.t_s), strip);
    since = row;
  }
  for (let channel = 0; channel < CHANNELS; channel++) {
    const style = { colour: colours.muted, size: Math.min(0.75, lane / rem), align: "center" };
    label(context, channel, left / 2, top + lane * (channel + 0.6), style);
  }
  label(context, "Real", x(now_s) - 0.5 * rem, top / 2, { size: 0.8, align: "right" });
  const fitting = { size: Math.min(0.8, width / rem / 34), colour: colours.warn };
  label(context, "Generated", x(now_s) + 0.4 * rem, top / 2, fitting);
}
