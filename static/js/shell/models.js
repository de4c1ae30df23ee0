// The Models tab: each model's card, and the ways to add, activate, roll back and remove one.
import { command, upload, url } from "../api.js";
import { facts, fill, h, whenChanged } from "../dom.js";
import { inWords, rounded } from "../format.js";
import { onStatus } from "../stream.js";
import { action, badge, button, confirmed } from "../ui.js";

export function mountModels(page) {
  const models = (verb, values) => command(`models/${verb}`, { pipeline: page.name, ...values });
  const refresh = async () => show(await models("list"));
  const show = whenChanged((listing) => {
    const liveFirst = listing.models
      .toReversed()
      .sort((a, b) => (b.name === listing.active) - (a.name === listing.active));
    fill(
      page.root.querySelector("#model-list"),
      liveFirst.map((model) => modelCard(model, listing)),
    );
  });

  function goLive(label, verb, values, look) {
    const work = async () => {
      const listing = await models(verb, values);
      show(listing);
      return `${listing.active} is live.`;
    };
    return button(label, work, { look });
  }

  function modelCard({ name, origin, card }, { active, previous }) {
    const live = name === active;
    const simulated = card?.data.some((data) => data.simulated);
    const remove = async () => {
      if (await confirmed(`Remove the model ${name}? This cannot be undone.`))
        await models("remove", { name }).then(refresh);
    };
    const buttons = [
      live && previous && goLive(["Roll back to", h("span.short", previous)], "rollback", {}, ""),
      !live && card && goLive("Activate", "activate", { name }, "primary"),
      card &&
        h("a.button.quiet", { href: url("models/download", { pipeline: page.name, name }), download: "" }, "Download"),
      !live && origin === "added" && button("Remove", remove, { look: "quiet.danger" }),
    ];
    const heading = h(
      ".row",
      h("h2.name", name),
      live && badge("Live", "good"),
      simulated && badge("Simulated data", "warn"),
      h("span.muted", origin),
    );
    const body = card ? describe(card) : h("p.notice.bad", "Its card cannot be read.");
    return h(
      `.card.model.${live ? "live" : ""}`,
      { "data-model": name },
      h(".row.spread", heading, h(".row", buttons)),
      body,
    );
  }

  const form = page.root.querySelector("#model-form");
  action(form, async ({ files: [file], ...values }) => {
    const name = values.name.trim() || file.name.replace(/\.\w+$/, "");
    show(await models("add", { name, upload: await upload(file) }));
    form.reset();
    return `${name} passed its checks, and can be activated.`;
  });

  const refreshOnNews = whenChanged(refresh);
  onStatus(({ pipelines, job }) => refreshOnNews(pipelines[page.name].model, job?.id, job?.state));
  page.onTab("Models", (open) => open && refresh());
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
