// The tabs of a pick pipeline.
import { finder } from "../dom.js";
import { mountFigures } from "./figures.js";
import { mountParts } from "./parts.js";
import { mountPicking } from "./picking.js";
import { mountStanding } from "./standing.js";
import { mountTeach } from "./teach.js";
import { mountWizard } from "./wizard.js";

export async function mount(page) {
  const find = finder(page.root, "pick-");
  const mounts = [mountPicking, mountFigures, mountParts, mountTeach, mountWizard, mountStanding];
  await Promise.all(mounts.map((mountOne) => mountOne(page, find)));
}
