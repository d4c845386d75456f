// Palettes. A nucleus's colour is an index, so that drawing goes colour by colour.

import { state } from "./state.js";

export const SHADES = 64;
const UNKNOWN = [110, 118, 130];

function ramp(...stops) {
  return Array.from({ length: SHADES }, (_, shade) => {
    const place = (shade / SHADES) * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(place));
    return from.map((part, i) => Math.round(part + (to[i] - part) * (place % 1)));
  });
}

function palette(colours) {
  const all = [...colours, UNKNOWN, [255, 255, 255]];
  return {
    css: all.map((colour) => `rgb(${colour})`),
    packed: all.map(([r, g, b]) => (255 << 24) | (b << 16) | (g << 8) | r),
  };
}

export const WHITE = SHADES + 1;
const PALETTES = {
  lineage: palette(ramp(
    [80, 190, 255], [150, 140, 255], [245, 120, 235], [255, 110, 110],
    [255, 180, 70], [225, 230, 80], [100, 225, 110], [70, 225, 210], [80, 190, 255],
  )),
  confidence: palette(ramp([255, 70, 90], [255, 160, 50], [235, 220, 130], [70, 130, 200])),
  expression: palette(ramp([95, 95, 190], [45, 150, 185], [70, 200, 120], [250, 235, 60])),
};

export const currentPalette = () => PALETTES[state.colour] ?? PALETTES.expression;

/** The range of expression that the colours span. */
export function rangeOf(values) {
  const sorted = values.filter(Number.isFinite).sort();
  const [low, high] = [0.02, 0.99].map((share) => sorted[Math.floor(share * sorted.length)] ?? 0);
  return [low, high > low ? high : low + 1];
}

/** The colour index of each nucleus of a frame or a tree. */
export function shadesOf({ lineage, value }) {
  const shades = new Uint8Array(value.length);
  const [low, high] = state.colour in PALETTES ? [] : state.range ?? rangeOf(value);
  for (let row = 0; row < shades.length; row++) {
    let share = (value[row] - low) / (high - low);
    if (state.colour === "lineage") share = (lineage[row] * 0.618034) % 1;
    // From 0.5 or less to 0.999, evenly in the logarithm of the doubt.
    if (state.colour === "confidence") share = Math.log(0.5 / (1 - value[row])) / Math.log(500);
    shades[row] = Number.isNaN(share) ? SHADES : Math.max(0, Math.min(SHADES - 1, share * SHADES));
  }
  return shades;
}
