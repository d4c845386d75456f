// The images around one place, in up to three frames side by side.

import { $, coalesced } from "./dom.js";
import { state, watch } from "./state.js";
import { clickOn } from "./viewer.js";
import { Viewport, loadPicture, planeOf } from "./viewport.js";

const REACH = 4; // in nuclear radii, up and down from the centre
const NOTES = { projection: " · projection only", none: " · no image" };
let panels = [], radii = [1, 1, 1], magnified = 1;
let planes = null; // how far the user has stepped through the depth

export const closeUps = [0, 1, 2].map((index) => new Viewport($(`close-${index}`), {
  click: clickOn,
  zoom: (factor) => {
    magnified = Math.max(0.25, Math.min(4, magnified * factor));
    redraw();
  },
  resize: () => redraw(),
}));

async function draw(viewport, panel) {
  const { stage } = viewport, { axis, info } = state;
  if (!panel || !stage.width) {
    stage.caption.textContent = "";
    return viewport.show(null);
  }
  const { t, centre, title } = panel, depths = panel.around.map((place) => place[axis]);
  const scale = (magnified * stage.height) / (2 * REACH * radii[1]), [across, down] = planeOf(axis);
  // At first a slab holds all that matters. Steps go through single planes.
  let slab = [Math.min(...depths) - radii[axis] / 2, Math.max(...depths) + radii[axis] / 2];
  const plane = Math.round(depths[0] / info.spacing[axis]) + planes;
  if (planes !== null) slab = Array(2).fill(plane * info.spacing[axis]);
  const [low, high] = [-1, 1].map((side, end) => {
    const corner = [...centre];
    corner[across] += (side * stage.width) / 2 / scale;
    corner[down] += (side * stage.height) / 2 / scale;
    corner[axis] = slab[end];
    return corner;
  });
  const picture = await loadPicture({ t, axis, low, high, close: true });
  Object.assign(viewport, { centre: [...centre], scale });
  viewport.show({ picture, frames: [panel.frame], axis, slab, faint: true, marks: () => panel.marks });
  const depth = planes === null ? "" : ` · ${"zyx"[axis]} ${plane}`;
  const note = info.shape[0] > 1 || picture.source === "none" ? NOTES[picture.source] ?? depth : "";
  stage.caption.textContent = `${title} · frame ${t}${note}`;
}

const redraw = coalesced(() => Promise.all(closeUps.map((viewport, index) => draw(viewport, panels[index]))));

/**
 * Each panel has `t`, a `title`, its `centre`, the places `around` which to cut, `marks` and
 * perhaps a `frame` of nuclei. `size` holds the radii of the nucleus in question.
 */
export function showCloseUps(shown, size = radii) {
  [panels, radii, planes] = [shown, size, null];
  return redraw();
}

export function stepPlanes(step) {
  if (state.info.shape[0] === 1) return;
  planes = planes === null ? 0 : planes + step;
  redraw();
}

watch("axis", () => {
  planes = null;
  redraw();
});
