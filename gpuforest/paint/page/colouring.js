// Turning planes of class values and of doubt into pixels.

const NO_LABEL = 255;

const DOUBT_RAMP = [
  [60, 20, 120],
  [224, 60, 120],
  [255, 240, 100],
];

const rgbOf = (colour) => [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));

/** One number for each of 256 values, whose bytes are the pixel that `rgbaOf` gives it. */
function lookupTable(rgbaOf) {
  const bytes = new Uint8ClampedArray(4 * 256);
  for (let value = 0; value < 256; value++) bytes.set(rgbaOf(value), 4 * value);
  return new Uint32Array(bytes.buffer);
}

function classTable(classes, opacity, whiteness) {
  const colours = new Map(classes.map((each) => [each.value, rgbOf(each.colour)]));
  const lighten = (level) => level + (255 - level) * whiteness;
  return lookupTable((value) =>
    colours.has(value) ? [...colours.get(value).map(lighten), 255 * opacity] : [],
  );
}

/** Each class in its colour, outlined. With `isPaint` the outline is lighter, and borders on bare pixels too. */
export function drawClasses({ values, width, height }, classes, opacity, isPaint, hiddenBy) {
  const inside = classTable(classes, opacity, 0);
  const outline = classTable(classes, isPaint ? 1 : Math.min(opacity + 0.5, 1), isPaint ? 0.45 : 0);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  // A lone missing reading is not worth an outline.
  const isBare = (i) => values[i - 1] === NO_LABEL || values[i + 1] === NO_LABEL;
  const differs = (i, value) => (values[i] === NO_LABEL ? isPaint && isBare(i) : values[i] !== value);
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < width; x++, i++) {
      const value = values[i];
      if (value === NO_LABEL || (hiddenBy && hiddenBy[i] !== NO_LABEL)) continue;
      const isEdge =
        (x > 0 && differs(i - 1, value)) ||
        (x < width - 1 && differs(i + 1, value)) ||
        (y > 0 && differs(i - width, value)) ||
        (y < height - 1 && differs(i + width, value));
      pixels[i] = (isEdge ? outline : inside)[value];
    }
  }
  return image;
}

/** A doubt of a half, as when two classes are equally likely, is the brightest. */
const doubtTable = lookupTable((value) => {
  const level = Math.min(value / 128, 1);
  const step = Math.min(Math.floor(2 * level), 1);
  const [from, to] = DOUBT_RAMP.slice(step);
  return [
    ...from.map((start, i) => start + (to[i] - start) * (2 * level - step)),
    255 * (0.4 + 0.55 * level),
  ];
});

export function drawDoubt({ values, doubt, width, height }) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < pixels.length; i++) pixels[i] = values[i] === NO_LABEL ? 0 : doubtTable[doubt[i]];
  return image;
}
