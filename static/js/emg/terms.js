// What every view shares: the shape of a prompt, and the words and colours of the intents.
export const [CHANNELS, PROMPT_ROWS, WINDOW_ROWS] = [8, 150, 256];
export const ROW_S = 0.01;

const USUAL = new Map([
  ["relax", { word: "Relax", tone: "muted", colour: "muted", advice: "Let the hand hang loose" }],
  ["open", { word: "Open", tone: "info", colour: "accent", advice: "Spread the fingers wide" }],
  ["close", { word: "Close", tone: "good", colour: "good", advice: "Make a fist" }],
]);

/** A profile's own intents keep the user's spelling. */
export function describeIntent(name) {
  return USUAL.get(name) ?? { word: name, tone: "info", colour: "text", advice: "Make this gesture" };
}
