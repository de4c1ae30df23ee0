// The open frame's labels, with undo. Every change is sent to the cell at once.
const RETRY_MS = 2000;

export class Sheet {
  frame = null;
  names = [];
  marks = new Map();
  chosen = null;
  problem = null;
  #past = [];
  #future = [];
  #unsaved = new Map(); // the newest labels of each frame that the cell has yet to acknowledge
  #retry;
  #saving = Promise.resolve();

  /** `changed()` follows everything that shows, and `stored(id, state)` each save. */
  constructor(command, changed, stored) {
    Object.assign(this, { command, changed, stored });
  }

  get missing() {
    return this.names.filter((name) => !this.marks.has(name));
  }

  get saved() {
    return !this.#unsaved.size;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  open(frame, names) {
    const marks = frame?.state === "waiting" ? frame.suggested : frame?.points;
    Object.assign(this, { frame, names, marks: new Map(Object.entries(marks ?? {})) });
    [this.#past, this.#future] = [[], []];
    this.choose(this.missing[0] ?? names[0]);
  }

  choose(name) {
    this.chosen = name ?? this.chosen;
    this.changed();
  }

  chooseNext(step) {
    this.choose(this.names.at((this.names.indexOf(this.chosen) + step) % this.names.length));
  }

  place(pixel) {
    if (String(this.#inside(pixel)) !== String(pixel)) return;
    this.move(pixel, true);
    this.choose(this.missing[0]);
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
    this.choose(this.missing[0]);
  }

  erase() {
    this.#set(null);
  }

  eraseAll() {
    this.#edit(new Map());
    this.choose(this.names[0]);
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  async confirm() {
    if (this.missing.length) throw new Error(`Place or hide ${this.missing.join(", ")} first.`);
    this.#keep("done");
    await this.#saving;
    if (this.problem) throw this.problem;
  }

  /** Throws while there are labels that the cell may still take. */
  async flush() {
    await this.#saving;
    if (this.problem && !this.saved) throw this.problem;
  }

  #inside(pixel) {
    return [this.frame.width, this.frame.height].map((side, axis) => Math.min(Math.max(pixel[axis], -0.5), side - 0.5));
  }

  #set(mark) {
    const marks = new Map(this.marks);
    if (mark) marks.set(this.chosen, mark);
    else marks.delete(this.chosen);
    this.#edit(marks);
  }

  #edit(marks) {
    this.#future = [marks];
    this.redo();
  }

  #travel(from, to) {
    if (!this.frame || !from.length) return;
    to.push(this.marks);
    this.marks = from.pop();
    this.#keep(this.frame.state === "done" && !this.missing.length ? "done" : "draft");
  }

  #keep(state) {
    this.frame.state = state;
    this.#unsaved.set(this.frame.id, { state, points: Object.fromEntries(this.marks) });
    this.#save();
    this.changed();
  }

  #save() {
    this.#saving = this.#saving.then(async () => {
      this.problem = null;
      for (const [id, labels] of this.#unsaved) {
        try {
          await this.command(labels.state === "done" ? "confirm" : "draft", { id, points: labels.points });
          this.stored(id, labels.state);
        } catch (error) {
          this.problem = error;
          const mayPass = !error.code || error.code >= 500; // the cell is away, or its disk is full
          if (mayPass) {
            clearTimeout(this.#retry);
            this.#retry = setTimeout(() => this.#save(), RETRY_MS);
            break;
          }
        }
        if (this.#unsaved.get(id) === labels) this.#unsaved.delete(id);
      }
      this.changed();
    });
  }
}
