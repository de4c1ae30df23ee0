import { mountParts } from "./parts.js";
import { mountPicking } from "./picking.js";
import { mountWizard } from "./wizard.js";

export async function mount(page) {
  const find = (id) => page.root.querySelector(`#pick-${id}`);
  await Promise.all([mountPicking, mountParts, mountWizard].map((mountTab) => mountTab(page, find)));
}
