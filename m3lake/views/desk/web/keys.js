// The chart by keyboard. Keys move the same pointer as the mouse does, from point to point.

const KEYS = "arrows: points, + −: zoom, shift-arrows: pan, 0: reset";
const KEYS_IN_FULL =
  "Arrows move from point to point. Home, End, Page Up and Page Down go to the outermost. Enter steps through the " +
  "rows on a pixel. Plus and minus zoom, and x and y zoom one axis, or out with Shift. Shift and an arrow pans. " +
  "Zero shows all the points. Escape lets go of the point.";
const PAN_STEP = 0.2;
// Columns count to the right, and lines downwards.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const EDGES = { Home: [-1, 0], End: [1, 0], PageUp: [0, -1], PageDown: [0, 1] };
const ZOOMS = {
  "+": { x: 0.5, y: 0.5 }, "=": { x: 0.5, y: 0.5 }, "-": { x: 2, y: 2 }, _: { x: 2, y: 2 },
  x: { x: 0.5, y: 1 }, X: { x: 2, y: 1 }, y: { x: 1, y: 0.5 }, Y: { x: 1, y: 2 },
};

// The lit pixel of the least cost, which is given how far it lies ahead and to the side. Null if all cost Infinity.
function cheapestLit({ bytes, width, height }, from, [right, down], cost) {
  let [cheapest, least] = [null, Infinity];
  for (let line = 0; line < height; line++) {
    for (let column = 0; column < width; column++) {
      if (!bytes[line * width + column]) continue;
      const [across, below] = [column - from.column, line - from.line];
      const own = cost(across * right + below * down, Math.abs(right ? below : across));
      if (own < least) [cheapest, least] = [{ column, line }, own];
    }
  }
  return cheapest;
}

// Left and right visit every lit column, and up and down every point of a column, so that each can be reached.
const FAR = 1e5;
const costAcross = (ahead, aside) => (ahead > 0 ? ahead * FAR + aside : Infinity);
const costUpright = (ahead, aside) => (ahead > 0 ? aside * FAR + ahead : Infinity);
const costToEdge = (ahead, aside) => aside - ahead * FAR;

// Gives false for a key that is not the chart's.
function pressKey(plot, { key, shiftKey, ctrlKey, metaKey, altKey }) {
  if (!plot.picture || ctrlKey || metaKey || altKey) return false;
  const marked = plot.pointedPixel();
  const goTo = (pixel) => pixel && plot.pointAt(pixel);
  const middle = { column: plot.picture.width >> 1, line: plot.picture.height >> 1 };
  if (key in ARROWS && shiftKey) {
    plot.pan({ x: ARROWS[key][0] * PAN_STEP, y: -ARROWS[key][1] * PAN_STEP });
  } else if (key in ARROWS || key in EDGES) {
    // The picture on screen is about to be replaced, so its pixels mean nothing.
    if (plot.view !== WHOLE) return true;
    if (key in EDGES) goTo(cheapestLit(plot.picture, marked ?? middle, EDGES[key], costToEdge));
    else if (marked) goTo(cheapestLit(plot.picture, marked, ARROWS[key], ARROWS[key][0] ? costAcross : costUpright));
    else goTo(nearestLit(plot.picture, middle.column, middle.line, Infinity));
  } else if (key in ZOOMS) {
    goTo(marked);
    plot.zoom(plot.pointer ?? { x: 0.5, y: 0.5 }, ZOOMS[key]);
  } else if (key === "0") plot.onReset();
  else if (key === "Enter" || key === " ") plot.onStep(shiftKey ? -1 : 1);
  else if (key === "Escape" && plot.pointer) plot.letGo();
  else return false;
  return true;
}
