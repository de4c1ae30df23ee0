// Teaching a part from one picture: its outline, its grip and its symmetry, and then what matches it.
import { colours, edgedStroke, label } from "../canvas.js";
import { fill, h, setText, whenChanged } from "../dom.js";
import { picture } from "../picture.js";
import { subscribe } from "../stream.js";
import { action, badge, confirmed } from "../ui.js";
import { outline, ring } from "./marks.js";

const DOUBTS = {
  incomplete: "edges missing",
  distorted: "other size, or leans",
  mirrored: "upside down",
  ambiguous: "angle unclear",
  covered: "covered",
};
const HINTS = {
  live: "Lay one part free and right side up near the middle of the bin, and take a picture.",
  waiting: "Taking a picture…",
  outline: "Click the part's corners in order. A few pixels off is fine: the outline is drawn to the edges near it.",
  grip: "Click where the cup should grip, and say how symmetric the part is.",
  matches: "Green parts would be picked, at the ring. The line is the part's x axis.",
};

export function mountTeach(page, find) {
  let [open, step, still] = [false, "live", null];
  let [corners, grip, matches] = [[], null, []];
  let [parts, revision] = [[], null]; // the revision that the part had when the outline was begun
  const view = picture(find("teach-picture"), draw);
  const chosen = () => parts.find(({ name }) => name === find("teach-part").value);

  function goTo(wanted) {
    step = wanted;
    setText(find("teach-hint"), HINTS[step]);
    find("teach-outlining").hidden = step !== "outline";
    find("teach-form").hidden = step !== "grip";
    find("teach-found").hidden = step !== "matches";
    find("teach-back").hidden = step === "live";
    view.redraw();
  }

  function draw(context, _, frame) {
    if (step === "matches") matches.forEach((match) => drawMatch(context, frame, match));
    if (step !== "outline" && step !== "grip") return;
    outline(context, frame, corners, colours.warn, { closed: step === "grip" });
    for (const corner of corners) ring(context, frame, corner, colours.warn, { size: 0.12 });
    if (grip) ring(context, frame, grip, colours.good);
  }

  const showNames = whenChanged((names, current) => {
    const kept = step === "live" ? current : (chosen()?.name ?? current);
    fill(
      find("teach-part"),
      names.map((name) => h("option", { value: name, selected: name === kept }, name)),
    );
  });

  function showPart() {
    const taught = chosen()?.has_template;
    fill(find("teach-state"), taught ? badge("Taught", "good") : badge("Not taught"));
    find("teach-try").hidden = find("teach-forget").hidden = !taught;
  }

  const reload = page.follow(async () => {
    const listing = await page.command("parts");
    parts = listing.parts;
    showNames(
      parts.map(({ name }) => name),
      listing.current,
    );
    showPart();
  });
  const send = (verb, values) => page.command(verb, values, { slow: true }).finally(reload);

  async function takeStill() {
    ({ still } = await page.command("take_still"));
    [corners, grip, matches] = [[], null, []];
    goTo("waiting");
    await view.load(page.url("still", { still }));
  }

  async function showMatches() {
    setText(find("teach-found"), "Looking…");
    goTo("matches");
    try {
      ({ matches } = await page.command("matches", { name: chosen().name, still }, { slow: true }));
    } catch (error) {
      goTo("live");
      throw error;
    }
    const good = matches.filter(({ doubt }) => !doubt).length;
    setText(find("teach-found"), `${good} ${good === 1 ? "part matches" : "parts match"} in this picture.`);
    view.redraw();
  }

  view.onClick((pixel) => {
    if (step === "outline") corners.push(pixel);
    if (step === "grip") grip = pixel;
  });

  function changePart() {
    showPart();
    revision = chosen().revision;
    if (step === "matches") goTo("live");
  }

  function undoCorner() {
    corners.pop();
    view.redraw();
  }

  action(find("teach-part"), changePart, { viewer: true });
  action(find("teach-take"), async () => {
    revision = chosen().revision;
    await takeStill();
    goTo("outline");
  });
  action(find("teach-try"), () => takeStill().then(showMatches));
  action(find("teach-back"), () => goTo(step === "grip" ? "outline" : "live"), { repeats: true });
  action(find("teach-undo"), undoCorner, { repeats: true });
  action(find("teach-outlined"), () => {
    if (corners.length < 3) throw new Error("Click at least three corners of the part first.");
    goTo("grip");
  });
  action(find("teach-form"), async ({ symmetry }) => {
    if (!grip) throw new Error("Click in the picture where the cup should grip.");
    const { name, has_template } = chosen();
    const question = `Replace what was taught of ${name}? Its angle and grip may change, so check the robot's program.`;
    if (has_template && !(await confirmed(question, "Replace"))) return;
    try {
      await send("teach_part", {
        name,
        revision,
        still,
        outline_px: corners,
        grip_px: grip,
        symmetry: Number(symmetry),
      });
    } finally {
      revision = chosen()?.revision; // after a conflict, sending again is on purpose
    }
    await showMatches();
    return `Taught ${name}`;
  });
  action(find("teach-forget"), async () => {
    const part = chosen();
    const consequence = "Any part is then picked, whichever side is up, and without its full angle.";
    if (!(await confirmed(`Forget the outline and grip of ${part.name}? ${consequence}`, "Forget"))) return;
    await send("forget_template", { name: part.name, revision: part.revision });
    goTo("live");
  });

  goTo("live");
  subscribe(`${page.name}.view`, (message) => open && step === "live" && view.show(message));
  page.onTab("Teach", (isOpen) => (open = isOpen));
}

function drawMatch(context, frame, { outline_px, grip_px, centre_px, angle_deg, doubt }) {
  outline(context, frame, outline_px, doubt ? colours.warn : colours.good, { dashed: Boolean(doubt) });
  const [x, y] = frame.at(...centre_px);
  if (doubt) return label(context, DOUBTS[doubt], x, y, { colour: colours.warn, size: 0.75, align: "center" });
  if (angle_deg !== null) {
    const reach = Math.max(...outline_px.map(([u, v]) => Math.hypot(u - centre_px[0], v - centre_px[1]))) * frame.scale;
    const turn = (angle_deg * Math.PI) / 180;
    context.beginPath();
    context.moveTo(x, y);
    context.lineTo(x + reach * Math.cos(turn), y + reach * Math.sin(turn));
    edgedStroke(context, colours.good, 0.1);
  }
  ring(context, frame, grip_px, colours.good, { size: 0.3 });
}
