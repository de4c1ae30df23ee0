// The log of changes, a page at a time. The first page follows the cell.
import { command } from "../api.js";
import { fill, h, table, whenChanged } from "../dom.js";
import { dateTime } from "../format.js";
import { subscribe } from "../stream.js";
import { action } from "../ui.js";

const PAGE_ROWS = 50;

export async function mount(main) {
  const [newer, older] = [main.querySelector("#newer"), main.querySelector("#older")];
  let pageStarts = [];
  let shown = [];

  const show = whenChanged((changes) => {
    const rows = changes.map((change) => [
      dateTime(change.at_s),
      change.who,
      h("code.info", change.command),
      h("code.muted", change.request === "{}" ? "" : change.request),
    ]);
    fill(
      main.querySelector("#changes"),
      table(["When", "Who", "Command", "Request"], rows, "Nothing has been changed yet."),
    );
  });

  async function refresh() {
    const before = pageStarts.at(-1);
    const { changes } = await command("audit/list", { before, limit: PAGE_ROWS + 1 });
    if (before !== pageStarts.at(-1)) return;
    show((shown = changes.slice(0, PAGE_ROWS)));
    newer.disabled = !pageStarts.length;
    older.disabled = changes.length <= PAGE_ROWS;
  }

  function turnTo(starts) {
    pageStarts = starts;
    return refresh();
  }

  action(newer, () => turnTo(pageStarts.slice(0, -1)), { viewer: true });
  action(older, () => turnTo([...pageStarts, shown.at(-1).id]), { viewer: true });
  subscribe("status", () => pageStarts.length || refresh());
  await refresh();
}
