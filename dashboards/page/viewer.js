// The main image: a projection or a slice of the current frame.

import { $, coalesced, number } from "./dom.js";
import { loadFrame, select, state, update, watch } from "./state.js";
import { Viewport, loadPicture, markOf, planeOf, viewports } from "./viewport.js";

const TRAIL_FRAMES = 10;

/** Set by curation, to take the next click as the place of a new nucleus. */
export const clicks = { taker: null };

export function clickOn(viewport, x, y) {
  if (clicks.taker) return clicks.taker(viewport, x, y);
  const [frame] = viewport.scene.frames, row = viewport.pick(x, y);
  if (frame && (row >= 0 || viewport === viewer)) select(frame, row);
  if (row >= 0) update({ follow: false });
}

export const viewer = new Viewport($("viewer"), { click: clickOn, resize: () => viewer.moved || fit() });

export function fit() {
  if (!state.info) return;
  const { shape, spacing } = state.info, [across, down] = planeOf(state.axis);
  const sides = shape.map((count, axis) => count * spacing[axis]);
  viewer.centre = sides.map((side, axis) => (side - spacing[axis]) / 2);
  viewer.scale = Math.min(viewer.stage.width / sides[across], viewer.stage.height / sides[down]);
  viewer.moved = false;
  viewer.redraw();
}

function selectionMarks(frame) {
  const row = state.selected ? frame.track_id.indexOf(state.selected.track) : -1;
  return row < 0 ? [] : [markOf(frame, row, "#fff", { text: frame.names[row] })];
}

function describe(frame, picture, sliced) {
  const { shape } = state.info, { axis } = state;
  let what = shape[0] > 1 ? "Maximum projection" : "Image";
  if (sliced && picture.source === "projection") what += ` (no slices: ${picture.problem})`;
  else if (sliced) what = `${"zyx"[axis]} ${$("depth").value} of 0–${shape[axis] - 1}`;
  if (picture.source === "stack") what += " (preview)";
  if (picture.source === "none") what = `No image (${picture.problem})`;
  return `${what} · ${number(frame.size)} nuclei${frame.final ? "" : ", provisional"}`;
}

let shownKey = "", depthChosen = false;

/** The first slice goes through the middle of the nuclei. */
async function chooseDepth() {
  const { axis, info } = state, depths = (await loadFrame(state.t))?.place[axis].toSorted() ?? [];
  if (depths.length) $("depth").value = Math.round(depths[depths.length >> 1] / info.spacing[axis]);
  depthChosen = true;
}

/** Resolves once the current frame is on the screen. */
export const showFrame = coalesced(async () => {
  if (!state.info?.frames) return viewer.show(null);
  const { t, axis, run, info: { shape, spacing } } = state;
  if (!depthChosen) await chooseDepth();
  const sliced = $("slice").checked && shape[0] > 1, depth = $("depth").value * spacing[axis];
  // A flat movie's one slice is the saved image, which is sharper than its preview.
  const corner = (far) => shape.map((_, each) => (each === axis ? depth : far));
  const box = sliced || shape[0] === 1 ? { low: corner(-1e8), high: corner(1e8) } : {};
  const key = JSON.stringify([run, t, axis, box, t > state.info.pictured]);
  const [frame, picture] = await Promise.all([
    loadFrame(t),
    (key === shownKey && viewer.scene?.picture) || loadPicture({ t, axis, ...box }),
  ]);
  if (!frame) return;
  const slab = sliced && picture.source !== "projection" ? [depth, depth] : null;
  const frames = [frame], scene = { picture, frames, axis, slab, marks: () => selectionMarks(frame) };
  shownKey = key;
  viewer.show(scene);
  viewer.stage.caption.textContent = describe(frame, picture, sliced);
  viewer.stage.host.dataset.t = t;
  if ($("trails").checked) await extendTrails(scene);
});

/** Frames that are at hand are used at once. The others are fetched only while the time rests. */
async function extendTrails({ frames }) {
  const { t } = frames[0];
  for (let back = 1; back <= Math.min(TRAIL_FRAMES, t); back++) {
    if (state.t !== t) return;
    frames.push(await loadFrame(t - back));
    viewer.redraw();
  }
}

function resetView() {
  const { shape } = state.info;
  $("depth-controls").hidden = shape[0] === 1;
  if (shape[0] === 1) update({ axis: 0 });
  $("axis").value = state.axis;
  Object.assign($("depth"), { max: shape[state.axis] - 1, value: shape[state.axis] >> 1 });
  depthChosen = false;
  fit();
}

/** Brings the selected nucleus into view, and into the slice. */
async function seeSelection() {
  const { selected } = state, frame = selected && (await loadFrame(selected.t));
  const row = frame ? frame.rowOf(selected.id) : -1;
  if (row < 0 || !viewer.scene) return;
  const place = frame.at(row), [x, y] = viewer.toScreen(place);
  if (x < 0 || y < 0 || x > viewer.stage.width || y > viewer.stage.height) viewer.centre = place;
  $("depth").value = Math.round(place[state.axis] / state.info.spacing[state.axis]);
  showFrame();
}

export function stepDepth(planes) {
  if ($("slice").checked) $("depth").value = +$("depth").value + planes;
  $("slice").checked = true;
  showFrame();
}

let shownShape = "";
watch("info axis", () => {
  const shape = JSON.stringify([state.run, state.info.shape, state.axis]);
  if (shape !== shownShape) {
    shownShape = shape;
    resetView();
  }
});
watch("info t axis colour", showFrame);
watch("selected", coalesced(seeSelection));
$("axis").onchange = () => update({ axis: +$("axis").value });
$("depth").oninput = () => stepDepth(0);
$("slice").onchange = $("trails").onchange = showFrame;
$("outlines").onchange = () => update({ outlines: $("outlines").checked });
$("fit").onclick = $("viewer").ondblclick = fit;
$("brightness").oninput = () => {
  for (const { stage } of viewports) stage.under.style.filter = `brightness(${2 ** $("brightness").value})`;
};
