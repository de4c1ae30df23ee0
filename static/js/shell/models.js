// The Models tab: each model's card, and the ways to add, activate, roll back and remove one.
import { command, upload, url } from "../api.js";
import { facts, fill, h, whenChanged } from "../dom.js";
import { inWords, rounded } from "../format.js";
import { follow } from "../stream.js";
import { action, badge, button, confirmed } from "../ui.js";

export function mountModels(page) {
  const models = (verb, values) => command(`models/${verb}`, { pipeline: page.name, ...values }, { slow: true });
  const show = whenChanged((listing) => {
    const liveFirst = listing.models
      .toReversed()
      .sort((a, b) => (b.name === listing.active) - (a.name === listing.active));
    fill(
      page.root.querySelector("#model-list"),
      liveFirst.map((model) => modelCard(model, listing)),
    );
  });

  const reload = follow(["models", `pipelines/${page.name}`], async () => show(await models("list")));
  const send = (verb, values) => models(verb, values).finally(reload);

  function modelCard({ name, origin, card, revision, trained_for, needed_by, belongings }, { active, previous, part }) {
    const live = name === active;
    const simulated = card?.data.some((data) => data.simulated);
    const goLive = async (verb, values) => `${(await send(verb, { ...values, active, part })).active} is live.`;

    async function activate() {
      const question = `${name} was trained for ${trained_for}. Use it for ${part}, which is in the bin?`;
      if (!trained_for || trained_for === part || (await confirmed(question, "Use it")))
        return goLive("activate", { name, revision });
    }

    async function remove() {
      if (needed_by.length)
        throw new Error(`${name} is needed by ${needed_by.join(", ")}. Choose another model there first.`);
      const along = belongings.length ? `, with ${belongings.join(" and ")}` : "";
      if (await confirmed(`Remove the model ${name}${along}? This cannot be undone.`))
        await send("remove", { name, revision });
    }

    const rollBack = () => goLive("rollback", { name: previous });
    const buttons = [
      live && previous && button(["Roll back to", h("span.short", previous)], rollBack),
      !live && card && button("Activate", activate, { look: "primary" }),
      card &&
        h("a.button.quiet", { href: url("models/download", { pipeline: page.name, name }), download: "" }, "Download"),
      !live && origin === "added" && button("Remove", remove, { look: "quiet.danger" }),
    ];
    const heading = h(
      ".row",
      h("h2.name", name),
      live && badge("Live", "good"),
      simulated && badge("Simulated data", "warn"),
      h("span.muted.name", trained_for ? `trained for ${trained_for}` : origin),
    );
    const body = card ? describe(card) : h("p.notice.bad", "Its card cannot be read.");
    return h(
      `.card.model.${live ? "live" : ""}`,
      { "data-model": name },
      h(".row.spread", heading, h(".row", buttons)),
      needed_by.length > 0 && h("p.hint.name", `Used by ${needed_by.join(", ")}.`),
      body,
    );
  }

  const form = page.root.querySelector("#model-form");
  action(form, async ({ files: [file], ...values }) => {
    const name = values.name.trim() || file.name.replace(/\.\w+$/, "");
    await send("add", { name, upload: await upload(file) });
    form.reset();
    return `${name} passed its checks, and can be activated.`;
  });
}

function describe(card) {
  const scores = Object.entries(card.scores).map(([key, score]) =>
    h(".stat", h("strong", rounded(score)), h("span", inWords(key))),
  );
  const credit = (data) =>
    h("p", [data.name, data.simulated && "simulated", data.source, data.licence].filter(Boolean).join(" · "));
  const details = facts({
    Data: card.data.length ? card.data.map(credit) : null,
    ...card.inputs,
    Preprocessing: card.preprocessing,
    "Made by": card.command && h("code", card.command),
  });
  return [
    card.description && h("p.hint", card.description),
    scores.length > 0 && h(".stats", scores),
    h("details", h("summary", "Data, inputs and origin"), details),
  ];
}
