// Calibrates the camera whose tracked point gives fixes: the point is laid on five known places in turn.
import { request, url } from "../api.js";
import { fill, setText, table } from "../dom.js";
import { fixed } from "../format.js";
import { action, confirmed } from "../ui.js";

const SAME_SPOT_PX = 3;
const PLACES = [
  ["near left corner", 0, 0],
  ["near right corner", 1, 0],
  ["far right corner", 1, 1],
  ["far left corner", 0, 1],
  ["middle", 0.5, 0.5],
];

export function mountCamera(page, find) {
  const card = find("camera");
  if (!card) return;
  const { topic, point, widthMm, heightMm } = card.dataset;
  let spots = [];
  let revision = null;

  function show(taken) {
    spots = taken;
    const rows = PLACES.map(([name, x, y], at) => [
      name,
      `${x * widthMm}, ${y * heightMm}`,
      spots[at]?.pixel.map((value) => fixed(value, 1)).join(", ") ?? "",
    ]);
    fill(find("spots"), table(["Place", ">mm", ">Pixel"], rows));
    setText(find("capture"), `It is on the ${PLACES[spots.length][0]}`);
    find("undo").hidden = !spots.length;
  }

  async function currentPixel() {
    const result = await (await request(url(`results/${topic}`))).json();
    if (result.status !== "ok") throw new Error(`${topic} has no result now: ${result.detail ?? result.status}`);
    const seen = result.points.find(({ name, visible }) => name === point && visible);
    if (!seen || !result.plausible) throw new Error(`${topic} does not see "${point}" now`);
    return [seen.x, seen.y];
  }

  action(find("capture"), async () => {
    const [u, v] = await currentPixel();
    const [place, x, y] = PLACES[spots.length];
    const earlier = spots.findIndex(({ pixel }) => Math.hypot(pixel[0] - u, pixel[1] - v) < SAME_SPOT_PX);
    if (earlier >= 0) throw new Error(`The point is still on the ${PLACES[earlier][0]}. Move it to the ${place}.`);
    const taken = [...spots, { pixel: [u, v], x_mm: x * widthMm, y_mm: y * heightMm }];
    if (taken.length < PLACES.length) return show(taken);
    const { worst_mm } = await page.command("calibrate_camera", { spots: taken });
    show([]);
    return `Calibrated, to within ${fixed(worst_mm, 1, "mm")}`;
  });
  action(find("undo"), () => show(spots.slice(0, -1)), { repeats: true });
  action(find("forget"), async () => {
    const seen = { revision };
    const question = `Forget the calibration of ${topic}'s camera?`;
    const consequence = `${page.name} gets no fixes from it until you lay out all five places again.`;
    if (!(await confirmed(`${question} ${consequence}`, "Forget"))) return;
    await page.command("forget_camera", seen);
    return "The camera gives no more fixes";
  });
  page.onHealth(({ workflow }) => {
    revision = workflow.camera_revision;
    find("forget").hidden = revision === null;
    setText(find("camera-state"), workflow.camera_calibrated ? "Calibrated" : "Not calibrated");
    find("camera-state").className = `badge ${workflow.camera_calibrated ? "good" : "warn"}`;
  });
  show([]);
}
