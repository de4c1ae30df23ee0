// Generating a whole data set from a wearer's cues.
import { fill, h, setText, table, whenChanged } from "../dom.js";
import { bytes, capitalised } from "../format.js";
import { action, button, confirmed, READS_ONCE } from "../ui.js";

export function mountDataSet(page, find) {
  const form = find("data-set");
  let made = [];

  const showFiles = whenChanged((cues) => {
    const chosen = form.profile.value;
    const options = cues.map(({ profile }) => h("option", { value: profile, selected: profile === chosen }, profile));
    fill(form.profile, options);
    find("no-cues").hidden = cues.length > 0;
    made = cues.filter((each) => each.data_set_bytes);
    const rows = made.map(({ profile, data_set_bytes }) => {
      const save = () => page.download("download_data_set", { profile });
      const control = button("Download", save, { look: "small", ...READS_ONCE });
      return [profile, bytes(data_set_bytes), h(".row.end", control)];
    });
    fill(find("data-sets"), rows.length > 0 && table(["Data set of", ">Size", ""], rows));
  });

  function show({ cues, generating }) {
    showFiles(cues);
    find("set-fields").hidden = !cues.length || Boolean(generating && !generating.error);
    find("generating").hidden = !generating;
    if (!generating) return;
    const { profile, done, total, error } = generating;
    Object.assign(find("progress"), { value: done, max: total, hidden: Boolean(error) });
    const progress = total ? `${profile}: ${done} of ${total} completions` : "Starting…";
    setText(find("count"), error ? capitalised(error) : progress);
    find("count").className = error ? "notice bad" : "";
    setText(find("stop"), error ? "Dismiss" : "Cancel");
  }

  const reload = page.follow(async () => show(await page.command("files")), "models");
  action(form, async (values) => {
    const replaces = made.some(({ profile }) => profile === values.profile);
    if (replaces && !(await confirmed(`Replace the data set of ${values.profile}?`, "Replace"))) return;
    await page.command("generate_data_set", values);
    await reload();
  });
  action(find("stop"), () => page.command("cancel_data_set").then(reload));
}
