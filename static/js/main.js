// Starts every page: the bar at the top, then the page's own script.
import { mountHeader } from "./shell/header.js";
import { ignoreDoubleTaps } from "./taps.js";
import { showError } from "./ui.js";

const PAGES = {
  overview: "./pages/overview.js",
  pipeline: "./pages/pipeline.js",
  recordings: "./pages/recordings.js",
  watch: "./pages/watch.js",
  changes: "./pages/changes.js",
  docs: "./pages/docs.js",
  plant: "./plant/page.js",
};

addEventListener("unhandledrejection", (event) => showError(event.reason));
ignoreDoubleTaps();
mountHeader();
await Promise.allSettled([document.fonts.load("1rem Inter")]); // text on a canvas does not wait for its font
try {
  const script = PAGES[document.body.dataset.page];
  if (script) await (await import(script)).mount(document.querySelector("main"));
  document.body.dataset.ready = "";
} catch (error) {
  document.body.dataset.broken = "";
  throw error;
}
