// The picture that points are placed on. A click places or selects, a drag moves a point or the view, and
// the wheel zooms.
import { canvas, colours, label, rem } from "../canvas.js";
import { isOperator } from "../ui.js";
import { colourOf, ring } from "./marks.js";

const MAX_ZOOM = 32;
const GRAB_REM = 0.75;
const CLICK_PX = 4; // a press that moves further is a drag
const DOUBLE_CLICK = { ms: 500, px: 2 };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Shows `sheet`, and tells it what the pointer does. */
export function editor(parent, sheet) {
  let image = null;
  let zoom = 1;
  let middle = [0, 0]; // the pixel of the picture in the middle of the canvas
  let press = null;
  let lastClick = null;

  const half = () => [element.clientWidth / 2, element.clientHeight / 2];
  const scale = () => zoom * Math.min(element.clientWidth / image.width, element.clientHeight / image.height);
  const onCanvas = (pixel) => pixel.map((value, axis) => (value - middle[axis]) * scale() + half()[axis]);
  const inPicture = (place) => place.map((value, axis) => (value - half()[axis]) / scale() + middle[axis]);
  const placeOf = (event) => [event.offsetX, event.offsetY];
  const placed = () => sheet.names.map((name) => [name, sheet.marks.get(name)]).filter(([, mark]) => mark?.x != null);

  const { element, redraw } = canvas(parent, (context, width) => {
    if (!image) return;
    context.imageSmoothingEnabled = scale() < 6;
    context.drawImage(image, ...onCanvas([-0.5, -0.5]), image.width * scale(), image.height * scale());
    for (const [name, mark] of placed()) {
      const [x, y] = onCanvas(press?.pixel && press.name === name ? press.pixel : [mark.x, mark.y]);
      const chosen = name === sheet.chosen;
      const index = sheet.names.indexOf(name);
      ring(context, [x, y], colourOf(index), { dashed: !mark.visible });
      if (chosen) ring(context, [x, y], colours.text, { radius: 0.95 });
      ring(context, [x, y], colours.text, { radius: 0.02 });
      const lift = chosen ? 1.6 : 1.15;
      // Near a side, a long name runs toward the middle.
      const align = !chosen ? "center" : x < width / 4 ? "left" : x > (3 * width) / 4 ? "right" : "center";
      label(context, chosen ? name : index + 1, x, y - lift * rem, { size: chosen ? 0.9 : 0.75, align });
    }
  });

  function lookAt([x, y]) {
    middle = [clamp(x, 0, image.width), clamp(y, 0, image.height)];
    redraw();
  }

  function fit() {
    zoom = 1;
    if (image) lookAt([(image.width - 1) / 2, (image.height - 1) / 2]);
  }

  /** The pixel under `place` stays where it is. */
  function zoomBy(factor, place) {
    if (!image) return;
    const pixel = inPicture(place);
    zoom = clamp(zoom * factor, 1, MAX_ZOOM);
    if (zoom === 1) fit();
    else lookAt(pixel.map((value, axis) => value - (place[axis] - half()[axis]) / scale()));
  }

  function pointAt(place) {
    const distance = ([, mark]) => Math.hypot(...onCanvas([mark.x, mark.y]).map((value, axis) => value - place[axis]));
    const [nearest] = placed().sort((a, b) => distance(a) - distance(b));
    return nearest && distance(nearest) < GRAB_REM * rem ? nearest[0] : null;
  }

  element.onpointerdown = (event) => {
    if (!image || event.button || !event.isPrimary) return;
    element.setPointerCapture(event.pointerId);
    parent.focus({ preventScroll: true }); // so that Enter confirms, and does not press the last button again
    const place = placeOf(event);
    const name = pointAt(place);
    press = { place, middle, name, mark: isOperator && sheet.marks.get(name) };
  };

  element.onpointermove = (event) => {
    if (!press || !event.isPrimary) return;
    const shift = placeOf(event).map((value, axis) => value - press.place[axis]);
    press.moved ||= Math.hypot(...shift) > CLICK_PX;
    if (!press.moved) return;
    if (!press.mark) return lookAt(press.middle.map((value, axis) => value - shift[axis] / scale()));
    press.pixel = [press.mark.x + shift[0] / scale(), press.mark.y + shift[1] / scale()];
    redraw();
  };

  element.onpointerup = (event) => {
    if (!press || !event.isPrimary) return;
    const { name, mark, moved, pixel, place } = press;
    press = null;
    if (!moved) return click(place, name, event.timeStamp);
    if (!mark || mark !== sheet.marks.get(name)) return redraw(); // a pan, or someone else changed the frame meanwhile
    sheet.select(name);
    sheet.move(pixel);
  };

  /** While a point waits for its place, a click puts it down even beside another, for points may lie close together. */
  function click(place, nearby, atMs) {
    const apart = lastClick && Math.hypot(...place.map((value, axis) => value - lastClick.place[axis]));
    const isSecondOfTwo = lastClick && atMs - lastClick.atMs < DOUBLE_CLICK.ms && apart < DOUBLE_CLICK.px;
    lastClick = { place, atMs };
    if (isSecondOfTwo) return;
    if (isOperator && sheet.isPlacing) sheet.place(inPicture(place));
    else sheet.select(nearby);
  }

  element.onpointercancel = () => (press = null);

  element.onwheel = (event) => {
    event.preventDefault();
    zoomBy(Math.exp(-clamp(event.deltaY, -120, 120) / 400), placeOf(event));
  };

  return {
    redraw,
    fit,
    /** About the chosen point, if that is placed. */
    zoom(factor) {
      const mark = sheet.marks.get(sheet.chosen);
      zoomBy(factor, half());
      if (zoom > 1 && mark?.x != null) lookAt([mark.x, mark.y]);
    },
    show(bitmap) {
      image?.close();
      [image, press] = [bitmap, null];
      fit();
      redraw();
    },
  };
}
