// A direction in the finger's frame, as an operator would say it.
import { fixed } from "../format.js";

const SIDES = [
  "wrist",
  "wrist, E11 side",
  "E11 side",
  "tip, E11 side",
  "tip",
  "tip, E1 side",
  "E1 side",
  "wrist, E1 side",
];
const HEAD_ON_DEG = 10;

export function tiltDeg([x, y, z]) {
  return (Math.atan2(Math.hypot(x, y), z) * 180) / Math.PI;
}

export function describe(direction) {
  const [x, y] = direction;
  const side = SIDES.at(Math.round(Math.atan2(y, x) / (Math.PI / 4)));
  return tiltDeg(direction) < HEAD_ON_DEG ? "straight onto the pad" : `${fixed(tiltDeg(direction))}° to ${side}`;
}
