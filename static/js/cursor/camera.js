// Calibrates the camera whose tracked point gives fixes: the point is laid on five known places in turn.
import { request, url } from "../api.js";
import { fill, setText, table } from "../dom.js";
import { fixed } from "../format.js";
import { action } from "../ui.js";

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

  function show(taken) {
    spots = taken;
    const rows = PLACES.map(([name, x, y], at) => [
      name,
      `${x * widthMm}, ${y * heightMm}`,
      spots[at]?.pixel.map((value) => fixed(value, 1)).join(", ") ?? "",
    ]);
    fill(find("spots"), table(["Place", ">mm", ">Pixel"], rows));
    setText(find("capture"), `It is on the ${PLACES[spots.length][0]}`);
  }

  action(find("capture"), async () => {
    const result = await (await request(url(`results/${topic}`))).json();
    const seen = result.points?.find(({ name, visible }) => name === point && visible);
    if (!seen) throw new Error(`${topic} does not see "${point}" now`);
    const [, x, y] = PLACES[spots.length];
    const taken = [...spots, { pixel: [seen.x, seen.y], x_mm: x * widthMm, y_mm: y * heightMm }];
    if (taken.length < PLACES.length) return show(taken);
    show([]);
    const { worst_mm } = await page.command("calibrate_camera", { spots: taken });
    return `Calibrated, to within ${fixed(worst_mm, 1, "mm")}`;
  });
  action(find("again"), () => show([]));
  action(find("forget"), () => page.command("forget_camera").then(() => "The camera gives no more fixes"));
  page.onHealth(({ workflow }) => {
    setText(find("camera-state"), workflow.camera_calibrated ? "Calibrated" : "Not calibrated");
    find("camera-state").className = `badge ${workflow.camera_calibrated ? "good" : "warn"}`;
  });
  show([]);
}
