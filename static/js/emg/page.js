// Fitting a wearer, switching profiles, and generating on request.
import { upload } from "../api.js";
import { canvas, colours } from "../canvas.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { onConnection, subscribe } from "../stream.js";
import { action, button } from "../ui.js";
import { mountCompletions } from "./completions.js";
import { mountDataSet } from "./data-set.js";
import { drawHand } from "./hand.js";
import { describeOutcome } from "./outcome.js";
import { mountProfiles } from "./profiles.js";
import { describeIntent } from "./terms.js";

const TICK_MS = 100;
const THANKS = { word: "Thank you", tone: "", advice: "Fitting the profile…" };

export async function mount(page) {
  const part = (name) => page.root.querySelector(`#emg-${name}`);
  const show = mountCues(page, part, mountProfiles(page, part("profiles")));
  mountForm(page, part("new"), show);
  mountCompletions(page, part);
  mountDataSet(page, part);

  const reload = async () => show(await page.command("cues"));
  subscribe(`${page.name}.cues`, show);
  onConnection((connected) => connected && reload());
  action(part("check"), () => page.command("check").then(reload));
  action(part("refit"), () => page.command("refit").then(reload));
  action(part("skip"), () => page.command("skip_check").then(() => void (part("offer").hidden = true)));
  action(part("cancel"), () => page.command("cancel").then(show));
  const showIntents = whenChanged((intents) => {
    setText(part("codes"), `Its intents and their codes: ${intents.map(([name, code]) => `${code} ${name}`).join(", ")}.`);
    const choices = intents.map(([name]) => h("option", { value: name }, name));
    fill(part("generate").intent, h("option", { value: "" }, "as now"), choices);
  });
  page.onHealth(({ workflow }) => {
    setText(part("live"), workflow.wearer ? `Live: ${workflow.wearer}'s profile` : "Live: the model for any wearer");
    part("offer").hidden = !workflow.check_offered || !part("cue").hidden;
    part("refit").hidden = !workflow.wearer;
    part("refit").classList.toggle("primary", workflow.check_offered);
    part("check").classList.toggle("primary", workflow.check_offered && !workflow.wearer);
    showIntents(Object.entries(workflow.intents).sort(([, one], [, other]) => one - other));
  });
  await reload();
}

function mountCues(page, part, activate) {
  let [cues, shownMs, ticking] = [{}, 0, null];
  const hand = canvas(part("hand"), (context, width, height) => {
    if (cues.intent) drawHand(context, width, height, cues.intent, colours[describeIntent(cues.intent).colour]);
  });

  function showCue({ phase, intent, next, step, steps, seconds }) {
    const { word, tone, advice } = intent ? describeIntent(intent) : THANKS;
    setText(part("step"), intent ? `Cue ${step} of ${steps}` : "");
    setText(part("word"), word);
    part("word").className = tone === "muted" ? "" : tone;
    setText(part("advice"), phase === "hold" ? "Hold it" : advice);
    setText(part("next"), next ? `Next: ${next}` : "");
    const tick = () => (part("time").value = phase === "hold" ? (performance.now() - shownMs) / 1000 / seconds : 0);
    tick();
    ticking = setInterval(tick, TICK_MS);
    hand.redraw();
  }

  function showOutcome({ fitted }) {
    const dismiss = () => page.command("cancel").then(show);
    const goLive = () => activate(fitted.profile).then((message) => dismiss().then(() => message));
    const tryAgain = () => dismiss().then(() => part("new").wearer.focus());
    const buttons = [button("Dismiss", dismiss)];
    if (fitted && (fitted.checked ?? fitted.fitted).passed) {
      buttons.unshift(button("Put it live", goLive, { look: "primary" }));
    } else if (fitted) {
      buttons[0] = button("Try again", tryAgain, { look: "primary" });
      buttons.push(button("Put it live anyway", goLive, { look: "quiet" }));
    }
    fill(part("outcome"), describeOutcome(cues), h(".row", buttons));
  }

  function show(now) {
    [cues, shownMs] = [now, performance.now()];
    clearInterval(ticking);
    const [cueing, ended] = [["change", "hold", "fitting"], ["done", "failed"]].map((all) => all.includes(cues.phase));
    [part("cue").hidden, part("new").hidden, part("checks").hidden] = [!cueing, cueing, cueing];
    part("outcome").hidden = !ended;
    if (cueing) showCue(cues);
    if (cues.step === 1 && cues.phase === "change") part("cue").scrollIntoView({ block: "nearest" });
    if (ended) showOutcome(cues);
  }
  return show;
}

function mountForm(page, form, show) {
  const name = () => setText(form.querySelector("button"), form.file.files.length ? "Fit the file" : "Start the cues");
  form.file.addEventListener("change", name);
  action(form, async ({ wearer, extend, gestures, file: [file] }) => {
    const intents = ["relax", ...gestures.split(",").filter((each) => each.trim())];
    if (!file) return void (await page.command("cue", { wearer, extend, intents }));
    show({ phase: "done", fitted: await page.command("adapt", { wearer, extend, upload: await upload(file) }) });
    form.reset();
    name();
  });
}
