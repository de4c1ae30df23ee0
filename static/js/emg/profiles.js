// The models that the pipeline can run, and what is kept of each wearer.
import { command } from "../api.js";
import { fill, h, table, whenChanged } from "../dom.js";
import { percent } from "../format.js";
import { badge, button, confirmed, READS_ONCE } from "../ui.js";

const wearerOf = (model) => model.card?.parameters.profile?.wearer;

/** Gives the function that puts a model live. */
export function mountProfiles(page, list) {
  const pipeline = page.name;

  /** `seen` may give the model's `revision`, and the model that the user saw `active`. */
  async function activate(name, seen = {}) {
    await command("models/activate", { pipeline, name, ...seen }, { slow: true });
    await reload();
    return `${name} is live`;
  }

  async function forget(profile, stored, successor) {
    const files = stored?.data_set_bytes ? "its recorded cues and its generated data set" : "its recorded cues";
    const question = `Forget the profile ${profile}${stored ? `, with ${files}` : ""}?`;
    const consequence = successor ? ` It is live, so ${successor}, the model for any wearer, takes its place.` : "";
    if (!(await confirmed(question + consequence, "Forget"))) return;
    if (successor) await activate(successor, { active: profile });
    await page.command("forget", { profile });
    await reload();
  }

  const show = whenChanged(({ active, models }, cues) => {
    const forAnyone = models.find((model) => model.card && !wearerOf(model))?.name;
    const leftOver = cues.filter(({ profile }) => !models.some(({ name }) => name === profile));
    const rows = [...models, ...leftOver.map(({ profile }) => ({ name: profile, removed: true }))].map((model) => {
      const { name, origin, card, revision, removed } = model;
      const [live, stored] = [name === active, cues.find(({ profile }) => profile === name)];
      const saveCues = () => page.download("download_cues", { profile: name });
      const controls = [
        live && badge("Live", "good"),
        !live && !removed && button("Switch to it", () => activate(name, { revision, active }), { look: "small" }),
        stored && button("Download cues", saveCues, { look: "quiet.small", ...READS_ONCE }),
        (stored || (wearerOf(model) && origin === "added")) &&
          button("Forget", () => forget(name, stored, live && forAnyone), { look: "quiet.small.danger" }),
      ];
      const wearer = removed ? "Only the cues remain" : (wearerOf(model) ?? "Anyone");
      const accuracy = card?.scores.held_out_accuracy;
      const notes = [wearer !== name && wearer, accuracy != null && `${percent(accuracy)} right when checked`];
      return [[h("div", name), h(".hint", notes.filter(Boolean).join(" · "))], h(".row.end", controls)];
    });
    fill(list, table(["Profile", ""], rows));
  });

  const reload = page.follow(async () => {
    const [models, { cues }] = await Promise.all([command("models/list", { pipeline }), page.command("files")]);
    show(models, cues);
  }, "models");
  return activate;
}
