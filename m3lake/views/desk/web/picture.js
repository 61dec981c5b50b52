// Turns one shade per pixel into an image. A point with little around it becomes a dot that the eye can find.

const RAMP = [[52, 120, 214], [38, 178, 222], [84, 222, 178], [226, 232, 96], [255, 170, 64], [255, 244, 228]];
const CELL = 8;
// Dots have one radius, by the share of the picture that is lit at most, so that only colour tells density.
const RADII_BY_SHARE = [[0.0005, 3], [0.004, 2], [0.03, 1]];
// But a point is larger where at most so many pixels are lit in the 3 by 3 cells around it.
const RADII_BY_COMPANY = [[2, 3], [6, 2], [12, 1]];
const radiusFor = (radii, amount) => radii.find(([most]) => amount <= most)?.[1] ?? 0;

// Little-endian RGBA for each shade.
const COLOURS = Uint32Array.from({ length: 256 }, (_, shade) => {
  const position = ((shade - 1) / 254) * (RAMP.length - 1);
  const stop = Math.max(Math.min(Math.floor(position), RAMP.length - 2), 0);
  const [red, green, blue] = RAMP[stop].map((from, at) => from + (RAMP[stop + 1][at] - from) * (position - stop));
  return shade && (255 << 24) | (blue << 16) | (green << 8) | red;
});

const rampGradient = () => `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;

function litPerCell(shades, width, height) {
  // With a border of empty cells, so that every cell has eight neighbours.
  const columns = Math.ceil(width / CELL) + 2;
  const lit = new Uint8Array(columns * (Math.ceil(height / CELL) + 2));
  for (let y = 0; y < height; y++) {
    const line = (Math.floor(y / CELL) + 1) * columns + 1;
    for (let x = 0; x < width; x++) if (shades[y * width + x]) lit[line + Math.floor(x / CELL)]++;
  }
  return { lit, columns };
}

function withDots(shades, width, height) {
  const spread = shades.slice();
  const dot = (x, y, radius) => {
    const shade = shades[y * width + x];
    for (let atY = Math.max(y - radius, 0); atY <= Math.min(y + radius, height - 1); atY++) {
      for (let atX = Math.max(x - radius, 0); atX <= Math.min(x + radius, width - 1); atX++) {
        const at = atY * width + atX;
        if ((atX - x) ** 2 + (atY - y) ** 2 <= radius ** 2 + radius / 2 && spread[at] < shade) spread[at] = shade;
      }
    }
  };
  const { lit, columns } = litPerCell(shades, width, height);
  const usualRadius = radiusFor(RADII_BY_SHARE, lit.reduce((sum, count) => sum + count) / shades.length);
  const threeFrom = (cell) => lit[cell - 1] + lit[cell] + lit[cell + 1];
  for (let cell = 0; cell < lit.length; cell++) {
    if (!lit[cell]) continue;
    const around = threeFrom(cell - columns) + threeFrom(cell) + threeFrom(cell + columns);
    const radius = Math.max(usualRadius, radiusFor(RADII_BY_COMPANY, around));
    if (!radius) continue;
    const [left, top] = [((cell % columns) - 1) * CELL, (Math.floor(cell / columns) - 1) * CELL];
    for (let y = top; y < Math.min(top + CELL, height); y++) {
      for (let x = left; x < Math.min(left + CELL, width); x++) if (shades[y * width + x]) dot(x, y, radius);
    }
  }
  return spread;
}

function imageOf({ bytes, width, height }) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const shades = withDots(bytes, width, height);
  for (let at = 0; at < pixels.length; at++) pixels[at] = COLOURS[shades[at]];
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The lit pixel nearest to a place, within `reach` pixels, or null.
function nearestLit({ bytes, width, height }, x, y, reach) {
  let nearest = null;
  let least = reach ** 2;
  for (let line = Math.max(y - reach, 0); line <= Math.min(y + reach, height - 1); line++) {
    for (let column = Math.max(x - reach, 0); column <= Math.min(x + reach, width - 1); column++) {
      const distance = (column - x) ** 2 + (line - y) ** 2;
      if (bytes[line * width + column] && distance < least) [nearest, least] = [{ column, line }, distance];
    }
  }
  return nearest;
}
