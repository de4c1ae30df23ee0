// The Measure tab: the live picture, with the angles, the distances, the plane and the rigid body that the user names.
import { save } from "../api.js";
import { colours, edgedStroke, label, nextFrame, rem } from "../canvas.js";
import { finder, setText } from "../dom.js";
import { capitalised } from "../format.js";
import { picture } from "../picture.js";
import { onConnection, subscribe } from "../stream.js";
import { action, READS_ONCE } from "../ui.js";
import { mountBody } from "./body.js";
import { colourOf, ring } from "./marks.js";
import { mountMeasures } from "./measures.js";
import { mountPlane } from "./plane.js";

export async function mountMeasuring(page) {
  let result = {};
  let stopWatching = null;

  /** What the tab's cards share. A change names the revision that the user saw, which is by default the one shown. */
  const tab = {
    geometry: null,
    find: finder(page.root, "points-"),
    async change(command, values, revision = tab.geometry.revision) {
      await page.command(command, { ...values, revision }).finally(reload);
    },
  };
  const view = picture(tab.find("view"), draw);
  const plane = mountPlane(tab, view);
  const cards = [mountMeasures(tab), plane, mountBody(tab)];

  function draw(context, { points, plausible }, { at }) {
    const seen = new Map((points ?? []).filter((point) => point.visible).map(({ name, x, y }) => [name, at(x, y)]));
    for (const [measures, colour] of [
      [tab.geometry?.distances, colours.warn],
      [tab.geometry?.angles, colours.accent],
    ]) {
      for (const measure of Object.values(measures ?? {})) {
        const places = measure.points.map((name) => seen.get(name));
        if (!places.every(Boolean)) continue;
        context.beginPath();
        for (const [from, to] of [places.slice(0, 2), places.slice(-2)]) {
          context.moveTo(...from);
          context.lineTo(...to);
        }
        edgedStroke(context, colour, 0.12);
      }
    }
    points?.forEach(({ name }, index) => {
      if (!seen.has(name)) return;
      const [x, y] = seen.get(name);
      ring(context, [x, y], plausible ? colourOf(index) : colours.bad);
      label(context, name, x + 0.8 * rem, y, { size: 0.75 });
    });
    plane.draw(context, at);
  }

  function showResult() {
    setText(tab.find("detail"), capitalised(result.detail ?? result.geometry_detail ?? ""));
    if (tab.geometry) for (const card of cards) card.showResult(result);
  }

  const reload = page.follow(async () => {
    if (!stopWatching) return;
    tab.geometry = await page.command("geometry");
    for (const card of cards) card.show();
    tab.find("measuring").disabled = false;
    showResult();
  }, "models");

  function take(newest) {
    result = newest;
    if (stopWatching) nextFrame(showResult);
  }
  page.onResult(take);
  onConnection((connected) => connected || take({ detail: "no connection to the cell: this picture is old" }));
  const download = () => save(new Blob([JSON.stringify(tab.geometry, null, 2)]), `${page.name}-geometry.json`);
  action(tab.find("download"), download, READS_ONCE);

  let loaded;
  page.onTab("Measure", (isOpen) => {
    stopWatching?.();
    stopWatching = isOpen ? subscribe(`${page.name}.view`, view.show) : null;
    loaded = reload();
  });
  await loaded;
}
