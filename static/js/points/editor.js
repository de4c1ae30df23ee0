// The picture that points are placed on. A click places, a drag moves a point or the view, and the wheel zooms.
import { canvas, colours, label, rem } from "../canvas.js";
import { isOperator } from "../ui.js";
import { colourOf, ring } from "./marks.js";

const MAX_ZOOM = 32;
const GRAB_REM = 0.75;
const CLICK_PX = 4; // a press that moves further is a drag

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Shows `sheet`, and tells it what the pointer does. */
export function editor(parent, sheet) {
  let image = null;
  let zoom = 1;
  let middle = [0, 0]; // the pixel of the picture in the middle of the canvas
  let press = null;

  const half = () => [element.clientWidth / 2, element.clientHeight / 2];
  const scale = () => zoom * Math.min(element.clientWidth / image.width, element.clientHeight / image.height);
  const onCanvas = (pixel) => pixel.map((value, axis) => (value - middle[axis]) * scale() + half()[axis]);
  const inPicture = (place) => place.map((value, axis) => (value - half()[axis]) / scale() + middle[axis]);
  const placeOf = (event) => [event.offsetX, event.offsetY];
  const placed = () => sheet.names.map((name) => [name, sheet.marks.get(name)]).filter(([, mark]) => mark?.x != null);

  const { element, redraw } = canvas(parent, (context) => {
    if (!image) return;
    context.imageSmoothingEnabled = scale() < 6;
    context.drawImage(image, ...onCanvas([-0.5, -0.5]), image.width * scale(), image.height * scale());
    for (const [name, mark] of placed()) {
      const [x, y] = onCanvas(press?.moved && press.name === name ? press.pixel : [mark.x, mark.y]);
      const chosen = name === sheet.chosen;
      const index = sheet.names.indexOf(name);
      ring(context, [x, y], colourOf(index), { dashed: !mark.visible });
      if (chosen) ring(context, [x, y], colours.text, { radius: 0.95 });
      ring(context, [x, y], colours.text, { radius: 0.02 });
      const lift = chosen ? 1.6 : 1.15;
      label(context, chosen ? name : index + 1, x, y - lift * rem, { size: chosen ? 0.9 : 0.75, align: "center" });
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
    press = { place, middle, name: isOperator ? pointAt(place) : null };
    if (press.name) sheet.choose(press.name);
  };

  element.onpointermove = (event) => {
    if (!press || !event.isPrimary) return;
    const shift = placeOf(event).map((value, axis) => value - press.place[axis]);
    press.moved ||= Math.hypot(...shift) > (press.name ? 0 : CLICK_PX);
    if (!press.moved) return;
    if (!press.name) return lookAt(press.middle.map((value, axis) => value - shift[axis] / scale()));
    const { x, y } = sheet.marks.get(press.name);
    press.pixel = [x + shift[0] / scale(), y + shift[1] / scale()];
    redraw();
  };

  element.onpointerup = (event) => {
    if (!press || !event.isPrimary) return;
    const { name, moved, pixel, place } = press;
    press = null;
    if (name && moved) sheet.move(pixel);
    else if (!name && !moved && isOperator) sheet.place(inPicture(place));
  };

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
