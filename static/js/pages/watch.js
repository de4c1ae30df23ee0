// A recording, played through the same panels that show the cell live.
import { command } from "../api.js";
import { finder, h, setText } from "../dom.js";
import { dateTime, fixed } from "../format.js";
import { picture } from "../picture.js";
import { recordedHandle } from "../shell/handle.js";
import { mountPanel } from "../shell/panel.js";
import { playInstead, subscribe } from "../stream.js";
import { action } from "../ui.js";

const STRETCH_S = 2;
const PICTURES_A_STRETCH = 20;
const TRAIL_S = 4; // as far back as any panel draws
const TICK_MS = 40;

export async function mount(main) {
  const find = finder(main);
  const name = new URLSearchParams(location.search).get("name") ?? "";
  setText(find("name"), name);
  const showProblem = (error) => setText(find("problem"), error.message);
  const overview = await command("recordings/overview", { name }).catch(showProblem);
  if (!overview) return;

  const player = createPlayer(name, overview.seconds, playInstead(), (seconds, playing) => {
    find("slider").value = seconds;
    setText(find("play"), playing ? "Pause" : "Play");
    const timeOfDay = dateTime(Date.parse(overview.started_utc) / 1000 + seconds);
    setText(find("time"), `${fixed(seconds, 1)} of ${fixed(overview.seconds, 1, "s")} · ${timeOfDay}`);
  });
  const pipelines = Object.entries(overview.pipelines).filter(([, facts]) => !facts.companion);
  main.dataset.layout = "mixed";
  await Promise.all(pipelines.map(([each, facts]) => mountPanel(find("panels"), each, recordedHandle(each, facts))));
  for (const camera of overview.cameras) mountCamera(find("panels"), camera);

  find("slider").max = overview.seconds;
  find("slider").addEventListener("input", ({ target }) => player.seek(target.valueAsNumber));
  action(find("play"), player.toggle, { viewer: true });
  find("player").hidden = false;
  player.toggle();
}

function mountCamera(parent, camera) {
  const stage = h(".stage");
  parent.append(h("article.panel", { "data-state": "ok" }, h("header", h("h2", camera)), h(".view", stage)));
  subscribe(`${camera}.view`, picture(stage).show);
}

/** `show(seconds, playing)` is called whenever either changes. Whatever the user does last overrides the rest. */
function createPlayer(name, lengthS, deliver, show) {
  let [positionS, playing, turn] = [0, false, 0];
  let seeking = Promise.resolve();
  const read = (from_s, to_s, pictures) => command("recordings/messages", { name, from_s, to_s, pictures });

  async function play(mine) {
    let coming = read(positionS, positionS + STRETCH_S, PICTURES_A_STRETCH);
    while (mine === turn && positionS < lengthS) {
      const [fromS, toS, messages] = [positionS, positionS + STRETCH_S, await coming];
      const begunMs = performance.now();
      coming = read(toS, toS + STRETCH_S, PICTURES_A_STRETCH);
      while (mine === turn && positionS < Math.min(toS, lengthS)) {
        positionS = Math.min(fromS + (performance.now() - begunMs) / 1000, toS, lengthS);
        while (messages[0]?.[0] <= positionS) deliver(...messages.shift().slice(1));
        show(positionS, playing);
        await new Promise((resolve) => setTimeout(resolve, TICK_MS));
      }
    }
  }

  function moveTo(seconds, nowPlaying) {
    [positionS, playing] = [seconds, nowPlaying];
    show(positionS, playing);
    return ++turn;
  }

  return {
    toggle() {
      const mine = moveTo(!playing && positionS >= lengthS ? 0 : positionS, !playing);
      if (playing) play(mine).finally(() => mine === turn && moveTo(positionS, false));
    },
    /** A dragged slider asks for one stretch at a time. */
    seek(seconds) {
      const mine = moveTo(seconds, false);
      const draw = async () => {
        const messages = mine === turn ? await read(Math.max(seconds - TRAIL_S, 0), seconds, 1) : [];
        if (!playing) for (const [, topic, message] of messages) deliver(topic, message);
      };
      seeking = seeking.then(draw, draw);
    },
  };
}
