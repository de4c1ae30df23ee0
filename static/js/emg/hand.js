// A hand in each cued pose, for a wearer who glances at the screen from the cell.

// The thumb and four fingers as [x, y] at the palm and at the tip, in a square of 100 with the wrist at the bottom.
const ROOTS = [[36, 72], [37, 52], [47, 50], [57, 51], [66, 55]];
const TIPS = {
  relax: [[22, 56], [36, 27], [47, 23], [58, 26], [68, 35]],
  open: [[8, 55], [23, 14], [46, 6], [68, 11], [89, 29]],
  close: [[24, 60], [36.5, 42], [47, 40], [57.5, 41], [67, 45]],
};

export function drawHand(context, width, height, intent, colour) {
  if (!Object.hasOwn(TIPS, intent)) return; // only the wearer knows how a gesture of their own looks
  const side = Math.min(width, height);
  context.translate((width - side) / 2, (height - side) / 2);
  context.scale(side / 100, side / 100);
  Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: 9, lineCap: "round" });
  context.beginPath();
  context.roundRect(32.5, 48, 38, 36, [4, 7, 15, 15]);
  context.roundRect(39, 76, 25, 22, 3);
  context.fill();
  context.beginPath();
  ROOTS.forEach((root, finger) => {
    context.moveTo(...root);
    context.lineTo(...TIPS[intent][finger]);
  });
  context.stroke();
}
