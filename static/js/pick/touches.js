// The wizard's list of touched points. Each took a robot move, so unsent ones are kept across a reload.
import { fill, h, table } from "../dom.js";
import { capitalised, fixed } from "../format.js";
import { button, isOperator } from "../ui.js";

const LEVELS = ["floor", "rim"];
const NOTABLE_MM = 1.5;

export function touchList(holder, storageKey, onChange) {
  let unsent = JSON.parse(localStorage.getItem(storageKey));
  let placement = { touches: { floor: [], rim: [] }, residuals_mm: [] };
  const touches = () => unsent ?? placement.touches;
  const all = () => LEVELS.flatMap((level) => touches()[level].map((touch, index) => ({ level, index, touch })));

  function change(edit) {
    unsent ??= structuredClone(placement.touches);
    edit(unsent);
    localStorage.setItem(storageKey, JSON.stringify(unsent));
    onChange();
  }

  function row({ level, index, touch }, number) {
    const field = (axis) => {
      const key = `${axis}_mm`;
      const oninput = ({ target }) => change((lists) => (lists[level][index][key] = target.valueAsNumber));
      const input = { type: "number", step: "any", required: true, value: touch[key] ?? "", disabled: !isOperator };
      return h("input", { ...input, oninput, "aria-label": `${axis} of point ${number + 1}` });
    };
    const residual = unsent ? null : placement.residuals_mm[number];
    const remove = () => {
      change((lists) => lists[level].splice(index, 1));
      render();
    };
    return [
      `${number + 1} ${capitalised(level)}`,
      ..."xyz".split("").map(field),
      h(`span.${residual > NOTABLE_MM ? "warn" : "good"}`, fixed(residual, 1)),
      button("×", remove, { look: "quiet.small", title: "Remove this point" }),
    ];
  }

  function render() {
    fill(holder, table(["Point", "x mm", "y mm", "z mm", ">Off by", ""], all().map(row), "No points yet."));
  }

  return {
    all,
    touches,
    edited: () => unsent !== null,
    add(level, pixel) {
      change((lists) => lists[level].push({ pixel, z_mm: lists[level].at(-1)?.z_mm }));
      render();
      [...holder.querySelectorAll("input")].find((input) => !input.value)?.focus();
    },
    show(stored) {
      placement = stored;
      render();
    },
    forgetUnsent() {
      unsent = null;
      localStorage.removeItem(storageKey);
      render();
      onChange();
    },
  };
}
