// Every recording: making one, the quota, downloads and exports.
import { command, download, url } from "../api.js";
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { bytes, dateTime } from "../format.js";
import { mountRecorder } from "../shell/record.js";
import { onStatus } from "../stream.js";
import { badge, button, confirmed } from "../ui.js";

const RECOUNT_EVERY_S = 3;

export function mount(main) {
  const part = (id) => main.querySelector(`#${id}`);

  async function refresh() {
    const { recordings, used_bytes, quota_bytes } = await command("recordings/list");
    setText(part("used"), bytes(used_bytes));
    setText(part("free"), bytes(Math.max(quota_bytes - used_bytes, 0)));
    setText(part("count"), recordings.length);
    part("quota").value = used_bytes / quota_bytes;
    showTable(recordings.map((recording) => (recording.active ? { name: recording.name, active: true } : recording)));
  }

  const showTable = whenChanged((recordings) => {
    const headings = ["Name", "Date", "Pipelines", ">Size", "MCAP", "CSV", ">"];
    fill(part("recordings"), table(headings, recordings.map(row), "There are no recordings yet."));
  });

  function row({ name, active, modified_s, pipelines, parts, tables, ...recording }) {
    if (active) return [h("strong.name", name), badge("Recording", "bad"), "", "", "", "", ""];
    const remove = async () => {
      if (!(await confirmed(`Remove the recording ${name}? This cannot be undone.`))) return;
      await command("recordings/remove", { name });
      await refresh();
    };
    return [
      h("strong.name", name),
      dateTime(modified_s),
      Object.keys(pipelines).join(", "),
      bytes(recording.bytes),
      h(
        ".row",
        parts.map((_, index) => partLink(name, index, parts.length)),
      ),
      tables.length > 0 && exporter(name, tables),
      button("Remove", remove, { look: "quiet.small.danger" }),
    ];
  }

  mountRecorder(main, chosenTopics, refresh);
  const recount = whenChanged(refresh);
  onStatus(({ recording }) => recording.name && recount(Math.floor(recording.seconds / RECOUNT_EVERY_S)));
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
  return h(".export", choice, button("Export", save, { look: "quiet.small", viewer: true }));
}
