// Every recording: making one, the quota, downloads and exports.
import { command, download, url } from "../api.js";
import { fill, finder, h, setText, table, whenChanged } from "../dom.js";
import { bytes, dateTime, duration } from "../format.js";
import { mountRecorder } from "../shell/record.js";
import { follow, onStatus, status } from "../stream.js";
import { action, badge, button, confirmed, READS_ONCE } from "../ui.js";

export function mount(main) {
  const find = finder(main);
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
    const users = recordings.filter((each) => each.black_box === null);
    const size = (each) => (each.active && each.name === status.recording.name ? status.recording : each).bytes;
    const used = users.reduce((sum, each) => sum + size(each), 0);
    setText(find("used"), bytes(used));
    setText(find("free"), bytes(Math.max(quota_bytes - used, 0)));
    setText(find("count"), users.length);
    find("quota").value = used / quota_bytes;
  }

  const showTable = whenChanged((recordings) => {
    const headings = ["Name", "Date", "Pipelines", ">Size", "MCAP", "CSV", ">"];
    fill(find("recordings"), table(headings, recordings.map(row), "There are no recordings yet."));
  });

  function row({ name, active, modified_s, pipelines, parts, tables, cut_short, black_box, ...recording }) {
    if (active) return [h("strong.name", name), badge("Recording", "bad"), "", "", "", "", ""];
    const remove = async () => {
      const about = `${bytes(recording.bytes)} from ${dateTime(modified_s)}`;
      const question = `Remove the recording ${name} (${about})? Models trained on it stay. This cannot be undone.`;
      if (await confirmed(question)) await command("recordings/remove", { name });
    };
    const keep = async () => {
      await command("recordings/keep", { name });
      return `${name} is kept until someone removes it.`;
    };
    const key = JSON.stringify([name, tables]);
    if (!exporters.has(key)) exporters.set(key, tables.length > 0 && exporter(name, tables));
    return [
      [
        h("strong.name", name),
        cut_short && h("p.warn", `Cut short: ${cut_short}.`),
        black_box?.split("\n").map((cause) => h("p.muted", cause)),
      ],
      dateTime(modified_s),
      Object.keys(pipelines).join(", "),
      bytes(recording.bytes),
      h(
        ".row",
        parts.map((_, index) => partLink(name, index, parts.length)),
      ),
      exporters.get(key),
      h(
        ".row.end.unbroken",
        h("a.button.small.quiet", { href: `/recordings/watch?${new URLSearchParams({ name })}` }, "Watch"),
        black_box !== null && button("Keep", keep, { look: "quiet.small", title: "It will not expire" }),
        button("Remove", remove, { look: "quiet.small.danger" }),
      ),
    ];
  }

  mountRecorder(main, chosenTopics);
  mountBlackBox(find);
  follow("recordings", load);
  onStatus(showQuota);
}

function mountBlackBox(find) {
  if (!find("save-black-box")) return;
  action(find("save-black-box"), async () => {
    const { name } = await command("recordings/save_black_box", {}, { slow: true });
    return `${name} is saved.`;
  });
  onStatus(({ black_box }) =>
    setText(find("at-hand"), `It holds ${duration(black_box.seconds)} now, in ${bytes(black_box.bytes)}`),
  );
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
  return h(".export", choice, button("Export", save, { look: "quiet.small", ...READS_ONCE }));
}
