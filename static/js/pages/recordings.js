// Every recording: making one, the quota, downloads and exports.
import { command, download, url } from "../api.js";
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { bytes, dateTime } from "../format.js";
import { mountRecorder } from "../shell/record.js";
import { follow, onStatus, status } from "../stream.js";
import { badge, button, confirmed } from "../ui.js";

export function mount(main) {
  const part = (id) => main.querySelector(`#${id}`);
  const exporters = new Map(); // kept, so that a chosen topic outlasts a change to the list
  let listing = null;

  async function load() {
    listing = await command("recordings/list");
    showTable(listing.recordings.map((each) => (each.active ? { name: each.name, active: true } : each)));
    showQuota();
  }

  /** The recording in progress grows unannounced, so its size comes from the status. */
  function showQuota() {
    if (!listing) return;
    const { recordings, quota_bytes } = listing;
    const size = (each) => (each.active && each.name === status.recording.name ? status.recording : each).bytes;
    const used = recordings.reduce((sum, each) => sum + size(each), 0);
    setText(part("used"), bytes(used));
    setText(part("free"), bytes(Math.max(quota_bytes - used, 0)));
    setText(part("count"), recordings.length);
    part("quota").value = used / quota_bytes;
  }

  const showTable = whenChanged((recordings) => {
    const headings = ["Name", "Date", "Pipelines", ">Size", "MCAP", "CSV", ">"];
    fill(part("recordings"), table(headings, recordings.map(row), "There are no recordings yet."));
  });

  function row({ name, active, modified_s, pipelines, parts, tables, cut_short, ...recording }) {
    if (active) return [h("strong.name", name), badge("Recording", "bad"), "", "", "", "", ""];
    const remove = async () => {
      const about = `${bytes(recording.bytes)} from ${dateTime(modified_s)}`;
      const question = `Remove the recording ${name} (${about})? Models trained on it stay. This cannot be undone.`;
      if (await confirmed(question)) await command("recordings/remove", { name });
    };
    const key = JSON.stringify([name, tables]);
    if (!exporters.has(key)) exporters.set(key, tables.length > 0 && exporter(name, tables));
    return [
      [h("strong.name", name), cut_short && h("p.warn", `Cut short: ${cut_short}.`)],
      dateTime(modified_s),
      Object.keys(pipelines).join(", "),
      bytes(recording.bytes),
      h(
        ".row",
        parts.map((_, index) => partLink(name, index, parts.length)),
      ),
      exporters.get(key),
      button("Remove", remove, { look: "quiet.small.danger" }),
    ];
  }

  mountRecorder(main, chosenTopics);
  follow("recordings", load);
  onStatus(showQuota);
}

function chosenTopics({ topics }) {
  if (!topics?.length) throw new Error("Choose something to record.");
  return topics;
}

function partLink(name, part, count) {
  const href = url("recordings/download", { name, part });
  return h("a.button.small.quiet", { href, download: "" }, count > 1 ? `Part ${part + 1}` : "Download");
}

function exporter(name, topics) {
  const choice = h(
    "select",
    { "aria-label": "Topic" },
    topics.map((topic) => h("option", topic)),
  );
  const save = () => download("recordings/export", { name, topic: choice.value });
  return h(".export", choice, button("Export", save, { look: "quiet.small", viewer: true, repeats: false }));
}
