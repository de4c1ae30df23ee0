// The log of changes in plain words, a page at a time.
import { command } from "../api.js";
import { fill, h, table, whenChanged } from "../dom.js";
import { dateTime } from "../format.js";
import { follow } from "../stream.js";
import { action } from "../ui.js";
import { describeChange } from "./change-words.js";

const EVERY_SUBJECT = "";
const PAGE_ROWS = 50;
const SEARCH_BATCH = 1000;
const SEARCH_BATCHES = 10; // for one page, so that a word that is nowhere does not read the whole log at each key

export async function mount(main) {
  const [filter, newer, older] = ["#filter", "#newer", "#older"].map((id) => main.querySelector(id));
  let pageStarts = [];
  let nextStart = null;
  let shownSearch = null;

  const show = whenChanged((changes, whenEmpty) => {
    const rows = changes.map(({ when, who, what, details, command }) => [
      when,
      h("span.name", who),
      h("span.name", { title: command }, what, " ", details && h("span.muted", `(${details})`)),
    ]);
    fill(main.querySelector("#changes"), table(["When", "Who", "What"], rows, whenEmpty));
  });

  const reload = follow(EVERY_SUBJECT, async () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const before = pageStarts.at(-1);
    // Picks and other cells are announced all the time and log nothing, so a search is not repeated for those.
    const { changes: newest } = await command("audit/list", { before, limit: 1 });
    const wantedSearch = JSON.stringify([words, before, newest]);
    if (wantedSearch === shownSearch) return;
    const { found, next } = await search(words, before);
    [nextStart, shownSearch] = [next, wantedSearch];
    const noMatch = next ? "None of these changes matches. Older looks further back." : "No change matches.";
    show(found, words.length ? noMatch : "Nothing has been changed yet.");
    newer.disabled = !pageStarts.length;
    older.disabled = !next;
  });

  function turnTo(starts) {
    pageStarts = starts;
    return reload();
  }

  filter.oninput = () => turnTo([]);
  action(newer, () => turnTo(pageStarts.slice(0, -1)), { viewer: true });
  action(older, () => turnTo([...pageStarts, nextStart]), { viewer: true });
  await reload();
}

/** A page of the changes before an id that have all the words, and where the `next` page starts, if there is one. */
async function search(words, before) {
  const limit = words.length ? SEARCH_BATCH : PAGE_ROWS + 1;
  const found = [];
  for (let batch = 0; batch < SEARCH_BATCHES; batch++) {
    const { changes } = await command("audit/list", { before, limit });
    for (const change of changes) {
      const row = { when: dateTime(change.at_s), who: change.who, command: change.command, ...describeChange(change) };
      const text = Object.values(row).join(" ").toLowerCase();
      if (words.every((word) => text.includes(word))) {
        if (found.length === PAGE_ROWS) return { found, next: before };
        found.push(row);
      }
      before = change.id;
    }
    if (changes.length < limit) return { found, next: null };
  }
  return { found, next: before };
}
