// A camera's picture with an overlay. The two change together, so marks are always on the frame that they belong to.
import { request } from "./api.js";
import { canvas, nextFrame } from "./canvas.js";
import { isOperator } from "./ui.js";

/**
 * `overlay(context, data, view)` draws in CSS pixels. `view.at(x, y)` is where a pixel of the picture lies, and
 * `view.scale` how large it is.
 */
export function picture(parent, overlay = () => {}) {
  let shown = null;
  let waiting = null;
  let decoding = false;
  let turn = 0; // pictures are decoded side by side, and only the one that was asked for last is shown

  function fit(width, height) {
    const { image, data } = shown;
    const [columns, rows] = [data?.width ?? image.width, data?.height ?? image.height];
    const scale = Math.min(width / columns, height / rows);
    return { columns, rows, scale, left: (width - columns * scale) / 2, top: (height - rows * scale) / 2 };
  }

  const { element, redraw } = canvas(parent, (context, width, height) => {
    if (!shown) return;
    const { columns, rows, scale, left, top } = fit(width, height);
    context.drawImage(shown.image, left, top, columns * scale, rows * scale);
    const at = (x, y) => [left + (x + 0.5) * scale, top + (y + 0.5) * scale];
    overlay(context, shown.data, { at, scale, left, top });
  });

  async function replace(coming, data) {
    const mine = ++turn;
    const image = await coming;
    if (mine !== turn) return image.close();
    shown?.image.close();
    shown = { image, data };
    redraw();
  }

  async function decodeNewest() {
    if (decoding || !waiting || !element.checkVisibility()) return;
    const message = waiting;
    [waiting, decoding] = [null, true];
    try {
      await replace(decodeImage(message.jpeg), message);
    } finally {
      decoding = false;
      if (waiting) nextFrame(decodeNewest);
    }
  }

  /** Null beside the picture. It goes by the present layout, which the last paint may not have had. */
  function pixelUnder(event) {
    const box = element.getBoundingClientRect();
    const { columns, rows, scale, left, top } = fit(box.width, box.height);
    const place = [event.clientX - box.left - left, event.clientY - box.top - top];
    const [x, y] = place.map((value) => Math.round(10 * (value / scale - 0.5)) / 10);
    return x >= 0 && y >= 0 && x < columns && y < rows ? [x, y] : null;
  }

  return {
    redraw,
    /** Show a message of a `NAME.view` topic. Those that come faster than they can be drawn are skipped. */
    show(message) {
      waiting = message;
      nextFrame(decodeNewest);
    },
    /** Show the picture at an address, with `data` for the overlay. */
    load(address, data = null) {
      waiting = null;
      return replace(fetchImage(address), data);
    },
    /** Call `listener([x, y])` when an operator clicks a pixel of the picture. A double click counts once. */
    onClick(listener) {
      element.addEventListener("click", (event) => {
        const pixel = shown && pixelUnder(event);
        if (!isOperator || event.detail > 1 || !pixel) return;
        listener(pixel);
        redraw();
      });
    },
  };
}

export async function fetchImage(address) {
  return createImageBitmap(await (await request(address)).blob());
}

export function decodeImage(base64) {
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return createImageBitmap(new Blob([bytes]));
}
