// The tabs of a cursor pipeline.
import { finder } from "../dom.js";
import { mountCamera } from "./camera.js";
import { mountPad } from "./pad.js";
import { mountSensor } from "./sensor.js";
import { mountTablet } from "./tablet.js";

export function mount(page) {
  const find = finder(page.root, "cursor-");
  mountSensor(page, find);
  mountTablet(page, find);
  mountCamera(page, find);
  mountPad(page, find);
}
