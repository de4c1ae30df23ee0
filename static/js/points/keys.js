// The Label tab's keyboard shortcuts.
import { isOperator } from "../ui.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const BUTTONS = { n: "skip", c: "capture", "+": "in", "=": "in", "-": "out", 0: "fit" };
const MAY_BE_HELD = /^(Arrow.*|[-+=zZy[\]])$/;

/** `find(name)` finds the tab's elements, and `isInFront()` says whether it is the open tab. */
export function listenToKeys(sheet, find, isInFront) {
  /** What a key does, if anything. Most press the button that says the same. */
  function shortcut({ key, ctrlKey, metaKey, shiftKey, target }) {
    const press = (name) => name && (() => find(name).click());
    const letter = key.toLowerCase();
    if (ctrlKey || metaKey) return press({ z: shiftKey ? "redo" : "undo", y: "redo" }[letter]);
    if (key === "Enter") return !target.matches("button, a, summary") && press("confirm");
    if (/^[1-9]$/.test(key)) return () => sheet.choose(sheet.names[key - 1]);
    if (key === "[" || key === "]") return () => sheet.chooseNext(key === "]" ? 1 : -1);
    if (key === "Escape") return () => sheet.select(null);
    if (isOperator && letter === "h") return () => sheet.toggleHidden();
    if (isOperator && ["Delete", "Backspace"].includes(key)) return () => sheet.erase();
    if (isOperator && key in ARROWS && target === find("picture")) {
      return () => sheet.nudge(...ARROWS[key].map((step) => step * (shiftKey ? 5 : 0.5)));
    }
    return press(BUTTONS[letter]);
  }

  addEventListener("keydown", (event) => {
    const elsewhere = document.querySelector("dialog[open]") || event.target.matches("input, textarea, select");
    const usable = isInFront() && !elsewhere && !event.altKey && document.body.dataset.connection !== "lost";
    const work = usable && shortcut(event);
    if (!work) return;
    event.preventDefault();
    if (!event.repeat || MAY_BE_HELD.test(event.key)) work();
  });
}
