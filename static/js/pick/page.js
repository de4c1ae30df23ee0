import { mountParts } from "./parts.js";
import { mountPicking } from "./picking.js";
import { mountTeach } from "./teach.js";
import { mountWizard } from "./wizard.js";

export async function mount(page) {
  const find = (id) => page.root.querySelector(`#pick-${id}`);
  await Promise.all([mountPicking, mountParts, mountTeach, mountWizard].map((mountTab) => mountTab(page, find)));
}
