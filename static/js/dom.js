// Building the page. Strings only ever become text, never markup.

/** `h("td.number.muted", { title, onclick, "data-id": 7 }, "text", node, [more])`. Null and false are left out. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name || "div");
  element.classList.add(...classes.filter(Boolean));
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, children);
}

/** Replace what an element holds. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Gives `find(name)`, for the element whose id is `prefix` and that name. */
export function finder(root, prefix = "") {
  return (name) => root.querySelector(`#${prefix}${name}`);
}

/** Cheap when nothing has changed, so it may be called for every result. */
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** A function of some data that calls `render` only when the data differs from last time. */
export function whenChanged(render) {
  let last;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now === last) return;
    last = now;
    return render(...data);
  };
}

/** Cells are text or nodes. A heading that starts with ">" makes a column of numbers. */
export function table(headings, rows, whenEmpty = "Nothing yet.") {
  if (!rows.length) return h("p.empty", whenEmpty);
  const cell = (tag, content, column) => h(headings[column].startsWith(">") ? `${tag}.number` : tag, content);
  const head = h(
    "tr",
    headings.map((heading, column) => cell("th", heading.replace(/^>/, ""), column)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((content, column) => cell("td", content, column)),
    ),
  );
  return h(".scroll", h("table", h("thead", head), h("tbody", body)));
}

/** What is between backticks becomes code. */
export function prose(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

/** Labels with their values. */
export function facts(values) {
  const present = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return h(
    "dl.facts",
    present.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}
