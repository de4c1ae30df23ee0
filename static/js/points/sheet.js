// The open frame's labels, with undo. Every change is sent to the cell at once, with the revision that it was made on.
const RETRY_MS = 2000;
const NEVER_ACCEPTED = [404, 422]; // the frame is gone, or the points have other names now

export class Sheet {
  frame = null; // as the cell last gave it, but with the newest `state` and `revision`
  names = [];
  marks = new Map(); // from a point's name to { x, y, visible, guessed }
  chosen = null;
  problem = null;
  changes = 0; // counts edits and openings, so that a reply which they overtook can be told
  #picked = false; // whether the user has just asked to place the chosen point again
  #past = [];
  #future = [];
  #unsaved = []; // the labels that are on their way, and then the newest
  #retry;
  #saving = Promise.resolve();

  /** `changed()` follows everything that shows, and `overtaken()` a save that someone else's came before. */
  constructor(command, changed, overtaken) {
    Object.assign(this, { command, changed, overtaken });
  }

  get missing() {
    return this.names.filter((name) => !this.marks.has(name));
  }

  /** Whether a click places the chosen point. Otherwise a stray click would move one that is finished. */
  get isPlacing() {
    return Boolean(this.frame) && this.chosen != null && (this.#picked || !this.marks.has(this.chosen));
  }

  get saved() {
    return !this.#unsaved.length;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  open(frame, names) {
    Object.assign(this, { frame, names, marks: marksOf(frame) });
    [this.#past, this.#future, this.problem] = [[], [], null];
    this.changes++;
    this.select(this.missing[0] ?? null);
  }

  /** Show the cell's state of the open frame, if that is another than the one shown. */
  update(frame, names) {
    const look = (each, listed) => JSON.stringify([each.revision, listed, each.state === "waiting" && each.suggested]);
    if (look(frame, names) !== look(this.frame, this.names)) this.open(frame, names);
  }

  /** Make a point the one that keys act on. */
  select(name) {
    [this.chosen, this.#picked] = [name, false];
    this.changed();
  }

  /** Select a point, and let the next click place it. */
  choose(name) {
    if (name == null) return;
    [this.chosen, this.#picked] = [name, true];
    this.changed();
  }

  chooseNext(step) {
    const at = this.chosen == null ? Math.min(step, 0) : this.names.indexOf(this.chosen) + step;
    this.choose(this.names.at(at % this.names.length));
  }

  place(pixel) {
    if (String(this.#inside(pixel)) !== String(pixel)) return;
    this.move(pixel, true);
    this.#goOn();
  }

  move(pixel, visible = this.marks.get(this.chosen).visible) {
    const [x, y] = this.#inside(pixel).map((value) => Math.round(value * 100) / 100);
    this.#set({ x, y, visible });
  }

  nudge(right, down) {
    const mark = this.marks.get(this.chosen);
    if (mark?.x != null) this.move([mark.x + right, mark.y + down]);
  }

  toggleHidden() {
    const mark = this.marks.get(this.chosen);
    if (mark?.x != null) return this.move([mark.x, mark.y], !mark.visible);
    this.#set(mark ? null : { visible: false });
    this.#goOn();
  }

  erase() {
    if (this.marks.has(this.chosen)) this.#set(null);
  }

  eraseAll() {
    if (this.marks.size) this.#edit(new Map());
    this.#goOn();
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  /** Whether the labels are now stored as done. They are not if someone else changed the frame first. */
  async confirm() {
    if (this.missing.length) throw new Error(`Place or hide ${this.missing.join(", ")} first.`);
    const frame = this.frame;
    this.#keep({ marks: new Map([...this.marks].map(([name, mark]) => [name, position(mark)])), done: true });
    await this.#saving;
    if (this.problem) throw this.problem;
    return this.frame === frame;
  }

  /** Wait for the cell to answer. Throws while there are labels that it may still take. */
  async flush() {
    while (!this.saved) {
      await this.#saving;
      if (this.problem && !this.saved) throw this.problem;
    }
  }

  #goOn() {
    this.select(this.missing[0] ?? this.chosen);
  }

  #inside(pixel) {
    return [this.frame.width, this.frame.height].map((side, axis) => Math.min(Math.max(pixel[axis], -0.5), side - 0.5));
  }

  #set(mark) {
    if (this.chosen == null) return;
    const marks = new Map(this.marks);
    if (mark) marks.set(this.chosen, mark);
    else marks.delete(this.chosen);
    this.#edit(marks);
  }

  /** An edit makes a draft, even of a frame that was done. Undo makes that one done again. */
  #edit(marks) {
    this.#future = [{ marks, done: false }];
    this.redo();
  }

  #travel(from, to) {
    if (!this.frame || !from.length) return;
    to.push({ marks: this.marks, done: this.frame.state === "done" });
    this.#keep(from.pop());
  }

  #keep(labels) {
    [this.marks, this.#picked] = [labels.marks, false];
    this.frame.state = labels.done ? "done" : "draft";
    this.changes++;
    // Labels that got no answer may have been stored. They are sent again first, to learn the revision.
    this.#unsaved = [...this.#unsaved.slice(0, 1), labels];
    this.#save();
    this.changed();
  }

  #save() {
    clearTimeout(this.#retry);
    this.#saving = this.#saving.then(async () => {
      if (this.saved) return;
      try {
        while (!this.saved) {
          this.frame.revision = (await this.#send(this.#unsaved[0])).revision;
          this.#unsaved.shift();
        }
        this.problem = null;
      } catch (error) {
        this.#fail(error);
      }
      this.changed();
    });
  }

  #send({ marks, done }) {
    const { id, revision } = this.frame;
    const points = Object.fromEntries([...marks].map(([name, mark]) => [name, position(mark)]));
    const guessed = [...marks.keys()].filter((name) => marks.get(name).guessed);
    if (done) return this.command("confirm", { id, revision, points });
    return this.command("draft", { id, revision, points, guessed });
  }

  #fail(error) {
    this.problem = error;
    if (error.current) {
      const mine = { marks: this.marks, done: false };
      this.#unsaved = [];
      this.open(error.current, this.names);
      this.#future = [mine];
      this.overtaken();
    } else if (NEVER_ACCEPTED.includes(error.code)) {
      this.#unsaved = [];
    } else {
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.#save(), RETRY_MS); // the cell is away, or its disk is full
    }
  }
}

function position({ x, y, visible }) {
  return { x, y, visible };
}

/** A frame that nobody has worked on starts from the live model's guesses. */
function marksOf(frame) {
  const untouched = frame?.state === "waiting";
  const marks = Object.entries((untouched ? frame.suggested : frame?.points) ?? {});
  return new Map(marks.map(([name, mark]) => [name, { ...mark, guessed: untouched || frame.guessed.includes(name) }]));
}
