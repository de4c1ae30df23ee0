// A camera's picture with an overlay. The two change together, so marks are always on the frame that they belong to.
import { request } from "./api.js";
import { canvas, nextFrame } from "./canvas.js";

/**
 * `overlay(context, data, view)` draws in CSS pixels. `view.at(x, y)` is where a pixel of the picture lies, and
 * `view.scale` how large it is.
 */
export function picture(parent, overlay = () => {}) {
  let shown = null;
  let waiting = null;
  let decoding = false;
  let loads = 0;
  let [left, top, scale] = [0, 0, 1];

  const { element, redraw } = canvas(parent, (context, width, height) => {
    if (!shown) return;
    const { image, data } = shown;
    const [columns, rows] = [data?.width ?? image.width, data?.height ?? image.height];
    scale = Math.min(width / columns, height / rows);
    [left, top] = [(width - columns * scale) / 2, (height - rows * scale) / 2];
    context.drawImage(image, left, top, columns * scale, rows * scale);
    const at = (x, y) => [left + (x + 0.5) * scale, top + (y + 0.5) * scale];
    overlay(context, data, { at, scale, left, top, width: columns, height: rows });
  });

  function replace(image, data) {
    shown?.image.close();
    shown = { image, data };
    redraw();
  }

  async function decodeNewest() {
    if (decoding || !element.checkVisibility()) return;
    decoding = true;
    try {
      const message = waiting;
      replace(await createImageBitmap(new Blob([fromBase64(message.jpeg)])), message);
    } finally {
      decoding = false;
    }
  }

  return {
    element,
    redraw,
    /** Show a message of a `NAME.view` topic. Those that come faster than they can be drawn are skipped. */
    show(message) {
      waiting = message;
      nextFrame(decodeNewest);
    },
    /** Show the picture at an address, with `data` for the overlay. Of overlapping calls, the last one counts. */
    async load(address, data = null) {
      const mine = ++loads;
      const image = await createImageBitmap(await (await request(address)).blob());
      if (mine === loads) replace(image, data);
    },
    /** The pixel of the picture under a pointer event. */
    pixel(event) {
      const box = element.getBoundingClientRect();
      return [(event.clientX - box.left - left) / scale - 0.5, (event.clientY - box.top - top) / scale - 0.5];
    },
  };
}

function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}
