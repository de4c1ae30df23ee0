import { mountCamera } from "./camera.js";
import { mountPad } from "./pad.js";
import { mountSensor } from "./sensor.js";
import { mountTablet } from "./tablet.js";

export function mount(page) {
  const find = (name) => page.root.querySelector(`#cursor-${name}`);
  mountSensor(page, find);
  mountTablet(page, find);
  mountCamera(page, find);
  mountPad(page, find);
}
