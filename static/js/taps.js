// A double tap or a held Enter acts once, on every button that is not marked `data-repeats`.

const DOUBLE_TAP_MS = 500;

export function ignoreDoubleTaps() {
  let [lastPressed, timer] = [null, 0];

  function acceptTaps() {
    clearTimeout(timer);
    lastPressed = null;
    delete document.body.dataset.justTapped;
  }

  function onClick(event) {
    const button = event.target.closest("button:not([data-repeats])");
    if (!button) return;
    if (button === lastPressed || event.detail > 1) return ignore(event);
    acceptTaps();
    lastPressed = button;
    // The first tap may put another button under the finger, so for a moment the style sheet lets none be hit.
    document.body.dataset.justTapped = "";
    timer = setTimeout(acceptTaps, DOUBLE_TAP_MS);
  }

  function onKey(event) {
    if (event.repeat && event.key === "Enter" && !event.target.matches("textarea, [data-repeats]")) ignore(event);
  }

  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
  addEventListener("input", acceptTaps); // a press that follows typing is no double tap
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
