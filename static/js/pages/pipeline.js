// One pipeline: its live panel, beside tabs for its own workflow, for training and for its models.
import { fill, h } from "../dom.js";
import { pipelineHandle } from "../shell/handle.js";
import { deviceFacts, deviceHealth, pipelineFacts } from "../shell/health.js";
import { mountModels } from "../shell/models.js";
import { mountPanel } from "../shell/panel.js";
import { mountTraining } from "../shell/training.js";
import { onStatusOrLoss } from "../stream.js";

export async function mount(main) {
  const frame = main.querySelector("#pipeline");
  const root = frame.querySelector("#tab-pages");
  const pipeline = pipelineHandle(frame.dataset.name);
  const onTab = mountTabs(frame);
  const workflow = pipeline.script("page");
  const page = { ...pipeline, root, onTab };
  onStatusOrLoss((cell, offline) => {
    fill(frame.querySelector("#health-pipeline"), pipelineFacts(cell.pipelines[pipeline.name]));
    fill(frame.querySelector("#health-device"), deviceFacts(deviceHealth(cell, pipeline.device, offline)));
  });
  if (root.querySelector("[data-tab=Train]")) mountTraining(page);
  if (root.querySelector("[data-tab=Models]")) mountModels(page);
  await mountPanel(frame.querySelector("#live-panel"), pipeline.name);
  await (await workflow)?.mount(page);
}

/** The address names the open tab. Gives `onTab(label, listener)`, which calls `listener(open)` now and on changes. */
function mountTabs(frame) {
  const sections = [...frame.querySelectorAll("[data-tab]")];
  const anchor = (section) => `#${section.dataset.tab.toLowerCase().replace(/\W+/g, "-")}`;
  const tabs = sections.map((section) => h("a", { href: anchor(section), role: "tab" }, section.dataset.tab));
  fill(frame.querySelector(".tabs"), tabs);

  function show() {
    const open = sections.find((section) => anchor(section) === location.hash) ?? sections[0];
    frame.classList.toggle("wide", open?.hasAttribute("data-wide") ?? false);
    sections.forEach((section, index) => {
      tabs[index].ariaSelected = section === open;
      section.hidden = section !== open;
    });
  }
  addEventListener("hashchange", show);
  show();

  return (label, listener) => {
    const section = sections.find((each) => each.dataset.tab === label);
    let open = !section.hidden;
    listener(open);
    addEventListener("hashchange", () => {
      if (open === !section.hidden) return;
      open = !section.hidden;
      listener(open);
    });
  };
}
