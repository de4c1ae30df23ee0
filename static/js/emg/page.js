// Fitting a wearer, switching profiles, and generating on request.
import { upload } from "../api.js";
import { canvas, colours } from "../canvas.js";
import { fill, finder, h, setText, whenChanged } from "../dom.js";
import { follow, refreshStatus, subscribe } from "../stream.js";
import { action, button } from "../ui.js";
import { mountCompletions } from "./completions.js";
import { mountDataSet } from "./data-set.js";
import { drawHand } from "./hand.js";
import { describeOutcome } from "./outcome.js";
import { mountProfiles } from "./profiles.js";
import { describeIntent } from "./terms.js";

const TICK_MS = 100;
const THANKS = { word: "Thank you", tone: "", advice: "One moment…" };

export async function mount(page) {
  const find = finder(page.root, "emg-");
  const show = mountCues(page, find, mountProfiles(page, find("profiles")));
  mountForm(page, find("new"), show);
  mountCompletions(page, find);
  mountDataSet(page, find);

  // The stream brings each change, so the cues are read only when one may have been missed.
  const reload = follow([], async () => show(await page.command("cues")));
  subscribe(`${page.name}.cues`, show);
  action(find("check"), () => page.command("check").then(reload));
  action(find("refit"), () => page.command("refit").then(reload));
  action(find("skip"), () => page.command("skip_check").then(refreshStatus));
  action(find("cancel"), () => page.command("cancel").then(show));
  const showIntents = whenChanged((intents) => {
    setText(
      find("codes"),
      `Its intents and their codes: ${intents.map(([name, code]) => `${code} ${name}`).join(", ")}.`,
    );
    const choices = intents.map(([name]) => h("option", { value: name }, name));
    fill(find("generate").intent, h("option", { value: "" }, "as now"), choices);
  });
  page.onHealth(({ workflow }) => {
    setText(find("live"), workflow.wearer ? `Live: ${workflow.wearer}'s profile` : "Live: the model for any wearer");
    find("offer").hidden = !workflow.check_offered || !find("cue").hidden;
    find("refit").hidden = !workflow.wearer;
    find("refit").classList.toggle("primary", workflow.check_offered);
    find("check").classList.toggle("primary", workflow.check_offered && !workflow.wearer);
    showIntents(Object.entries(workflow.intents).sort(([, one], [, other]) => one - other));
  });
  await reload();
}

function mountCues(page, find, activate) {
  let [cues, shownMs, ticking] = [{}, 0, null];
  const hand = canvas(find("hand"), (context, width, height) => {
    if (cues.intent) drawHand(context, width, height, cues.intent, colours[describeIntent(cues.intent).colour]);
  });

  function showCue({ phase, intent, next, step, steps, seconds }) {
    const { word, tone, advice } = intent ? describeIntent(intent) : THANKS;
    setText(find("step"), intent ? `Cue ${step} of ${steps}` : "");
    setText(find("word"), word);
    find("word").className = tone === "muted" ? "" : tone;
    setText(find("advice"), phase === "hold" ? "Hold it" : advice);
    setText(find("next"), next ? `Next: ${next}` : "");
    const tick = () => (find("time").value = phase === "hold" ? (performance.now() - shownMs) / 1000 / seconds : 0);
    tick();
    ticking = setInterval(tick, TICK_MS);
    hand.redraw();
  }

  function showOutcome({ fitted }) {
    const dismiss = () => page.command("cancel").then(show);
    const goLive = () => activate(fitted.profile).then((message) => dismiss().then(() => message));
    const tryAgain = () => dismiss().then(() => find("new").wearer.focus());
    const buttons = [button("Dismiss", dismiss)];
    if (fitted && (fitted.checked ?? fitted.fitted).passed) {
      buttons.unshift(button("Put it live", goLive, { look: "primary" }));
    } else if (fitted) {
      buttons[0] = button("Try again", tryAgain, { look: "primary" });
      buttons.push(button("Put it live anyway", goLive, { look: "quiet" }));
    }
    fill(find("outcome"), describeOutcome(cues), h(".row", buttons));
  }

  function show(now) {
    [cues, shownMs] = [now, performance.now()];
    clearInterval(ticking);
    const cueing = ["change", "hold", "fitting"].includes(cues.phase);
    const ended = ["done", "failed"].includes(cues.phase);
    find("cue").hidden = !cueing;
    find("new").hidden = find("checks").hidden = cueing;
    find("outcome").hidden = !ended;
    if (cueing) showCue(cues);
    if (cues.step === 1 && cues.phase === "change") find("cue").scrollIntoView({ block: "nearest" });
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
