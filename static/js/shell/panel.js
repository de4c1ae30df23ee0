// The frame round a pipeline's live view: its state, its readout and its buttons. The kind's own script draws in it.
import { nextFrame } from "../canvas.js";
import { fill, h, prose, setText, whenChanged } from "../dom.js";
import { capitalised, fixed, rounded } from "../format.js";
import { onConnection, refreshStatus } from "../stream.js";
import { badge, button, describeState } from "../ui.js";
import { pipelineHandle } from "./handle.js";

export async function mountPanel(parent, name, pipeline = pipelineHandle(name)) {
  const [state, pace, veil, stage] = [h(".state"), h("span.pace"), h(".veil"), h(".stage")];
  const [value, caption, commands] = [h("strong"), h("span"), h(".commands")];
  const title = h("a", { href: `/pipelines/${name}` }, h("h2", name), h("span.muted", pipeline.title));
  const element = h(
    "article.panel",
    { "data-pipeline": name },
    h("header", title, pace, state),
    h(".view", stage, veil),
    h(".readout", value, caption),
    h("footer", commands, pauseButton(pipeline)),
  );
  parent.append(element);

  let readout = ["", "", ""];
  const drawReadout = () => {
    const live = element.dataset.state === "ok";
    setText(value, live ? readout[0] : "–");
    setText(caption, live ? readout[1] : "");
    if (value.className !== readout[2]) value.className = readout[2];
  };
  const showState = whenChanged((now, detail) => {
    const [words, tone] = describeState(now);
    element.dataset.state = now;
    fill(state, badge(words, tone));
    fill(veil, h(`strong.${tone}`, words), detail && h("span", prose(capitalised(detail))));
    drawReadout();
  });

  const script = await (pipeline.script("panel") ?? import("./fields.js")).catch(() => null);
  if (!script) {
    commands.append(button("Reload the page", () => location.reload(), { viewer: true })); // a browser tries only once
    return showState("unloaded", "the script that draws this panel did not load");
  }

  pipeline.onResult((result) => showState(result.status, result.detail));
  onConnection((connected) => connected || showState("offline", "this picture is old"));
  pipeline.onHealth((health) => {
    if (health.state !== "ok" || !element.dataset.state) showState(health.state, health.detail);
    setText(pace, `${fixed(health.rate_hz, 0, "Hz")} · ${rounded(health.latency_ms)} ms`);
  });

  await script.mount({
    ...pipeline,
    stage,
    readout(text, small = "", tone = "") {
      readout = [text, small, tone];
      nextFrame(drawReadout);
    },
    button: (...description) => commands.appendChild(button(...description)),
    commands,
  });
}

function pauseButton(pipeline) {
  let running;
  const show = whenChanged((now) => {
    running = now;
    fill(toggle, now ? ["Pause", h("small", "does not stop the robot")] : "Resume");
    toggle.classList.toggle("primary", !now);
  });
  const toggle = button(
    "",
    async () => {
      await pipeline.command(running ? "stop" : "start");
      await refreshStatus();
    },
    { look: "pause" },
  );
  pipeline.onHealth((health) => show(health.running));
  return toggle;
}
