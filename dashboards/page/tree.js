// The lineage tree. Time runs down, and each nucleus is a step of its track's line.

import { SHADES, currentPalette, rangeOf, shadesOf } from "./colours.js";
import { $, Stage, beforeRepaint, blank, clamp, coalesced, complain, element, number, say } from "./dom.js";
import { PathPen } from "./pens.js";
import { ask, forgetFrames, reveal, state, update, valueColumn, watch } from "./state.js";
import { showFrame, viewer } from "./viewer.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [36, 12, 20, 28];
const REST_MS = 700; // between reloads, at least
let tree = null;
let zoom = 1, scroll = 0; // the share of the tree's width that lies left of the view

const redraw = beforeRepaint(() => {
  drawTree();
  drawCursor();
});
const stage = new Stage($("tree"), { zoom: zoomAt, drag: (dx) => scrollBy(-dx), click: pick, resize: redraw });
const span = () => (stage.width - LEFT - RIGHT) * zoom;
const frames = () => Math.max((state.info?.frames ?? 0) - 1, 1);

function scales() {
  const width = span(), step = (stage.height - TOP - BOTTOM) / frames();
  return [(share) => LEFT + (share - scroll) * width, (t) => TOP + t * step];
}

function scrollBy(pixels) {
  scroll = clamp(scroll + pixels / span(), 0, 1 - 1 / zoom);
  redraw();
}

function zoomAt(factor, x) {
  scroll += (x - LEFT) / span();
  zoom = clamp(zoom * factor, 1, 5000);
  scrollBy(LEFT - x);
}

/** Gives each nucleus its share of the width, by its leaves, and its place between its children. */
function layOut({ up, names }) {
  const size = up.length, leaves = new Float64Array(size), children = new Uint8Array(size);
  let total = 0;
  for (let row = size - 1; row >= 0; row--) {
    leaves[row] ||= 1;
    if (up[row] < 0) total += leaves[row] + 1;
    else {
      leaves[up[row]] += leaves[row];
      children[up[row]] += 1;
    }
  }
  // A track's last name is its best.
  for (let row = names.length - 1; row >= 0; row--) if (children[up[row]] === 1 && names[row]) names[up[row]] = names[row];
  // Named sisters stand in Sulston's order: anterior, dorsal or left first.
  const order = Array.from(up.keys());
  if (names.length) order.sort((a, b) => tree.t[a] - tree.t[b] || names[a].localeCompare(names[b], "en"));
  const free = new Float64Array(size), x = new Float64Array(size);
  let next = 0.5;
  for (const row of order) {
    free[row] = up[row] < 0 ? next : free[up[row]];
    if (up[row] < 0) next += leaves[row] + 1;
    else free[up[row]] += leaves[row];
    if (!children[row]) x[row] = (free[row] + 0.5) / total;
  }
  for (let row = size - 1; row >= 0; row--) if (up[row] >= 0) x[up[row]] += x[row] / children[up[row]];
  return { x, children, shares: leaves.map((count) => count / total) };
}

function drawTree() {
  const context = blank(stage.under), [X, Y] = scales();
  if (!tree?.id) return;
  const { x, t, up, children, shares, names } = tree, shades = shadesOf(tree);
  const pen = new PathPen(context, currentPalette(), clamp(0.35 * shares.at(-1) * span(), 1, 2.5));
  // A stretch of one colour is one line, from the time in `since`.
  const since = new Float32Array(x.length), goesOn = new Uint8Array(x.length);
  for (let row = 0; row < x.length; row++) {
    const parent = up[row], same = parent >= 0 && children[parent] === 1 && shades[parent] === shades[row];
    since[row] = same ? since[parent] : t[row] - (parent < 0 ? 0.05 : 1);
    if (same) goesOn[parent] = 1;
    if (children[parent] > 1) pen.line(shades[row], X(x[parent]), Y(t[parent]), X(x[row]), Y(t[parent]));
  }
  for (let row = 0; row < x.length; row++) {
    const px = X(x[row]);
    if (!goesOn[row] && px > 0 && px < stage.width) pen.line(shades[row], px, Y(since[row]), px, Y(t[row]));
  }
  pen.finish();

  Object.assign(context, { fillStyle: "#dfe4ec", textAlign: "center", strokeStyle: "#10141a", lineWidth: 3 });
  names.forEach((name, row) => {
    if (!name || children[up[row]] === 1 || shares[row] * span() < 6.5 * name.length + 4) return;
    const y = up[row] < 0 ? Y(t[row]) - 5 : Y(t[row] - 1) + 13;
    context.strokeText(name, X(x[row]), y);
    context.fillText(name, X(x[row]), y);
  });

  context.clearRect(0, 0, LEFT - 4, stage.height);
  Object.assign(context, { fillStyle: "#98a3b3", textAlign: "right", textBaseline: "middle" });
  const power = 10 ** Math.max(Math.floor(Math.log10(frames() / 6)), 0);
  const every = power * ([1, 2, 5].find((step) => Y(step * power) - TOP > 45) ?? 10);
  for (let tick = 0; tick <= frames(); tick += every) context.fillText(tick, LEFT - 8, Y(tick));
}

/** A provisional nucleus is not in the tree yet, so the end of its track stands for it. */
function selectedRow() {
  const { t, id, track } = state.selected;
  let row = tree.id.indexOf(t < state.final ? id : track);
  if (t >= state.final) while (tree.children[row] === 1) row = tree.up.indexOf(row, row);
  return row;
}

function drawCursor() {
  const context = blank(stage.over), [X, Y] = scales();
  if (!tree?.id) return;
  context.fillStyle = "#ffffff55";
  context.fillRect(LEFT - 4, Y(state.t) - 0.5, stage.width, 1);
  let row = state.selected ? selectedRow() : -1;
  if (row < 0) return;
  Object.assign(context, { strokeStyle: "#fff", fillStyle: "#fff", lineWidth: 2 });
  context.arc(X(tree.x[row]), Y(tree.t[row]), 4, 0, 2 * Math.PI);
  context.fill();
  context.beginPath();
  context.moveTo(X(tree.x[row]), Y(tree.t[row]));
  for (; tree.up[row] >= 0; row = tree.up[row]) {
    context.lineTo(X(tree.x[row]), Y(tree.t[row] - 1));
    context.lineTo(X(tree.x[tree.up[row]]), Y(tree.t[row] - 1));
  }
  context.stroke();
}

function pick(px, py) {
  if (!tree?.id) return;
  const [X, Y] = scales();
  let [best, least] = [-1, Infinity];
  tree.x.forEach((x, row) => {
    const distance = Math.hypot(X(x) - px, Y(tree.t[row]) - py);
    if (distance < least) [best, least] = [row, distance];
  });
  const id = tree.id[best];
  reveal(tree.t[best], (frame, row) => frame.id[row] === id).catch(complain);
}

function describe() {
  if (!tree.lineages) return "The tree starts when the first frame is final.";
  const shown = tree.shown < tree.lineages ? `${tree.shown} of ` : "";
  const more = tree.shown < tree.lineages || tree.cut ? " Select a nucleus for its own." : "";
  return `${shown}${number(tree.lineages)} lineage${tree.lineages > 1 ? "s" : ""}${tree.cut ? ", in part" : ""}.${more}`;
}

const reload = coalesced(async () => {
  if (!state.info) return;
  await showFrame(); // the image comes first, since a large run takes seconds to index
  if (!tree) stage.caption.textContent = "Reading the lineage…";
  const began = performance.now(), { t, id } = state.selected ?? {}, { colour } = state;
  tree = await ask("tree", { t, id, value: valueColumn(), alone: $("alone").checked });
  if (tree.id) Object.assign(tree, layOut(tree));
  stage.caption.textContent = describe();
  stage.host.dataset.nuclei = tree.id?.length ?? 0;
  if (colour === state.colour) update({ range: tree.id && colour in state.info.channels ? rangeOf(tree.value) : null });
  if (viewer.scene?.frames.some((frame) => !frame.rooted)) {
    forgetFrames();
    showFrame();
  }
  redraw();
  drawLegend();
  const rest = Math.max(REST_MS, 3 * (performance.now() - began));
  if (state.info.state === "running") await new Promise((done) => setTimeout(done, rest));
});

function drawLegend() {
  const [low, bar, high] = $("legend").children, context = bar.getContext("2d");
  const ends = state.colour === "confidence" ? [0.5, 0.999] : state.range?.map((end) => +end.toPrecision(2));
  $("legend").hidden = !ends;
  [low.textContent, high.textContent] = ends ?? [];
  for (let shade = 0; shade < SHADES; shade++) {
    context.fillStyle = currentPalette().css[shade];
    context.fillRect(shade, 0, 1, 1);
  }
}

function listColours() {
  const levels = Object.entries(state.info.channels).map(([column, name]) => [column, `Expression: ${name}`]);
  const choices = [["lineage", "Lineage"], ["confidence", "Confidence"], ...levels];
  if (choices.map(([value]) => value).join() !== Array.from($("colour").options, (each) => each.value).join()) {
    $("colour").replaceChildren(...choices.map(([value, text]) => Object.assign(element("option", text), { value })));
  }
  $("colour").value = state.colour;
}

watch("run", () => {
  [tree, zoom, scroll] = [null, 1, 0];
  listColours();
});
watch("run final edits colour", reload);
watch("selected", () => {
  const missing = state.selected && state.selected.t < state.final && !tree?.id?.includes(state.selected.id);
  if (missing || $("alone").checked) reload();
});
watch("t selected", beforeRepaint(drawCursor));
watch("info", redraw);
$("legend").hidden = true;
$("colour").onchange = () => update({ colour: $("colour").value, range: null });
$("alone").onchange = $("tree").ondblclick = () => {
  [zoom, scroll] = [1, 0];
  reload();
};
$("find").onchange = async () => {
  const text = $("find").value.trim().toLowerCase();
  if (!text || !state.info?.frames) return;
  const matches = (frame, row) => frame.names[row]?.toLowerCase() === text || `${frame.id[row]}` === text;
  // It is looked for in this frame, and then among the lineages that are drawn.
  const inTree = async () => {
    if (!tree) await reload(); // it may still be on its way
    // The tree gives a whole track its last name, which only the last match really bears.
    const row = tree?.id?.findLastIndex((_, each) => matches(tree, each)) ?? -1;
    return row >= 0 && reveal(tree.t[row], matches);
  };
  if ((await reveal(state.t, matches)) || (await inTree())) $("find").blur();
  else say(`No nucleus “${$("find").value}” is in this frame or in the tree.`, "warn");
};
