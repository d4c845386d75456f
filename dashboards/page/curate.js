// Steps through the least confident places, and turns keys into edits.

import { showCloseUps } from "./closeups.js";
import { $, coalesced, element, say } from "./dom.js";
import { exclusively, send } from "./editing.js";
import { ask, goTo, loadFrame, select, state, watch } from "./state.js";
import { clicks } from "./viewer.js";
import { markOf, viewports } from "./viewport.js";

const [SUBJECT, KIN, CANDIDATE] = ["#ffffff", "#5ec8f2", "#ffc061"];
const LISTED = 30, MOST = 1000, CANDIDATE_RADII = 7;
const KINDS = { link: "Link", division: "Division", start: "Track start", end: "Track end" };
let queue = [], skipped = [];
let current = null; // {kind, t, id, candidates}

const same = (a, b) => a && b && a.id === b.id && (a.kind === "end") === (b.kind === "end");
const open = () => queue.filter((item) => !skipped.some((each) => same(each, item)));

const loadQueue = coalesced(async () => {
  if (state.mode !== "curate" || !state.info) return;
  queue = await ask("queue", { count: Math.min(LISTED + skipped.length, MOST), kind: $("kind").value || null });
  listQueue();
});

function listQueue() {
  $("queue").replaceChildren(...open().map((item) => {
    const row = element("li", "", same(item, current) ? "current" : "");
    const level = item.kind === "end" ? "" : item.confidence.toFixed(item.confidence < 0.99 ? 2 : 4);
    row.append(element("span", `${KINDS[item.kind]}, frame ${item.t}`), element("span", level));
    row.onclick = () => exclusively(() => present(item));
    return row;
  }));
}

function nearest(frame, place, reach) {
  const near = [];
  for (let row = 0; row < (frame?.size ?? 0); row++) {
    const distance = Math.hypot(frame.z[row] - place[0], frame.y[row] - place[1], frame.x[row] - place[2]);
    if (distance < reach) near.push([distance, row]);
  }
  return near.sort(([a], [b]) => a - b).slice(0, 9).map(([, row]) => row);
}

function question(kind, frame, row) {
  const name = frame.label(row), level = `Confidence ${frame.confidence[row].toFixed(2)}.`;
  if (kind === "end") return `Does the track of ${name} (white) end here?`;
  if (kind === "division") return `Are ${name} (white) and her sister (blue) daughters of the blue nucleus before? ${level}`;
  if (kind === "link") return `Is ${name} (white) the blue nucleus of the frame before? ${level}`;
  return `Is ${name} (white) a real nucleus that first appears here? ${level}`;
}

async function present(item) {
  const [before, frame, after] = item ? await Promise.all([-1, 0, 1].map((step) => loadFrame(item.t + step))) : [];
  const row = frame?.final ? frame.rowOf(item.id) : -1;
  if (row < 0 && frame?.final && item !== open()[0]) return present(open()[0]); // it was removed
  if (row < 0) {
    current = null;
    const idle = state.final ? "Nothing is left in the queue." : "Frames can be edited once they are final.";
    $("question").textContent = item && frame && !frame.final ? "This frame is provisional, and cannot be edited yet." : idle;
    listQueue();
    return showCloseUps([]);
  }
  const parent = frame.parent_id[row], ends = item.kind === "end";
  const kind = ends ? "end" : frame.born[row] ? "division" : parent < 0 ? "start" : "link";
  const sisters = frame.born[row] ? frame.childrenOf(parent).filter((each) => each !== row) : [];
  const other = ends ? after : before; // where a link would lead
  const candidates = other ? nearest(other, frame.at(row, other), CANDIDATE_RADII * frame.radius[row]) : [];
  const panel = (shown, title, kin, subject = []) => {
    if (!shown) return null;
    const centre = frame.at(row, shown), around = [...subject, ...kin].map((each) => shown.at(each));
    const numbered = shown === other ? candidates : [];
    const marks = [
      ...numbered.map((each, i) => markOf(shown, each, CANDIDATE, { text: `${i + 1}`, ring: false })),
      ...kin.map((each) => markOf(shown, each, KIN)),
      ...subject.map((each) => markOf(shown, each, SUBJECT)),
    ];
    return { t: shown.t, frame: shown, title, centre, around: around.length ? around : [centre], marks };
  };
  await showCloseUps([
    panel(before, "Before", [before?.rowOf(parent)].filter((each) => each >= 0)),
    panel(frame, KINDS[kind], sisters, [row]),
    panel(after, "After", after?.childrenOf(item.id) ?? []),
  ], frame.radii.map((axis) => axis[row]));
  current = { kind, t: item.t, id: item.id, candidates: candidates.map((each) => other.id[each]) };
  $("question").textContent = question(kind, frame, row);
  goTo(item.t);
  select(frame, row);
  listQueue();
}

async function presentNext() {
  await loadQueue();
  await present(open()[0]);
}

function edit(change, done) {
  return exclusively(async () => {
    await send(change, done);
    await presentNext();
  });
}

/** Links the current nucleus with one of the frame before or after. */
function link(t, id, sister) {
  const [later, parent] = t < current.t ? [current, id] : [{ t, id }, current.id];
  return edit({ action: "relink", t: later.t, id: later.id, parent, sister }, sister ? "Linked as a division." : "Linked.");
}

/** In the frame before or after the current nucleus, the new one is its parent or its child. */
function add(viewport, x, y, sister = false) {
  arm(false);
  const place = viewport.toPlace(x, y), t = viewport.scene.frames[0]?.t;
  if (!place) return say("A projection has no depth: add the nucleus in a slice or a close-up.", "warn");
  const near = current && viewport.scene.faint;
  const links = near && t !== current.t ? { [t < current.t ? "child" : "parent"]: current.id, sister } : {};
  return edit({ action: "add", t, place, ...links }, "Added.");
}

function arm(armed) {
  clicks.taker = armed ? add : null;
  $("add").classList.toggle("armed", armed);
  if (armed) say("Click the centre of the missing nucleus.");
}

/** Acts on a key, and says whether it was one of curation's. */
export function curateKey(key, shift) {
  const pointed = viewports.find(({ stage, scene }) => stage.pointer && scene);
  const simple = (action, done) => current && edit({ action, t: current.t, id: current.id }, done);
  if (key === "Enter" || key === "a") simple(current?.kind === "end" ? "end" : "accept", "Accepted.");
  else if (key === "d" || key === "Delete") simple("delete", "Deleted from this frame.");
  else if (key === "b") simple("background", "The whole track is marked as background.");
  else if (key === "0") current && edit({ action: "relink", t: current.t, id: current.id, parent: -1 }, "Unlinked.");
  else if (key === "n") pointed ? add(pointed, ...pointed.stage.pointer, shift) : arm(true);
  else if (key === "Escape") arm(false);
  else if (key === "u") {
    exclusively(async () => {
      const undone = await send({ action: "undo" }), frame = await loadFrame(undone.t);
      await loadQueue();
      await present(frame.rowOf(undone.id) < 0 ? open()[0] : queue.find((each) => each.id === undone.id) ?? undone);
    });
  } else if (key === "j") {
    exclusively(() => {
      if (current) skipped.push(current);
      return presentNext();
    });
  } else if (key === "k") exclusively(() => skipped.length && present(skipped.pop()));
  else if (/^[1-9]$/.test(key)) {
    const id = current?.candidates[key - 1];
    if (id !== undefined) link(current.t + (current.kind === "end" ? 1 : -1), id, shift);
  } else if (key === "l") {
    const frame = pointed?.scene.frames[0], row = frame ? pointed.pick(...pointed.stage.pointer) : -1;
    if (row >= 0 && Math.abs(frame.t - current?.t) === 1) link(frame.t, frame.id[row], shift);
    else say("Point at a nucleus of the frame before or after.", "warn");
  } else return false;
  return true;
}

watch("run", () => (skipped = []));
watch("mode run", () => {
  arm(false);
  current = null;
  if (state.mode !== "curate" || !state.info) return;
  $("question").textContent = "Reading the lineage…";
  exclusively(async () => {
    await loadQueue();
    await present(state.selected ?? open()[0]);
  }, true);
});
// An edit from another window may have changed what is shown.
watch("edits", () => state.mode === "curate" && current && exclusively(() => present(current)));
watch("final edits", () => {
  if (state.mode === "curate") current ? loadQueue() : exclusively(presentNext);
});
watch("selected", () => {
  const { selected } = state;
  if (state.mode === "curate" && selected && selected.id !== current?.id) exclusively(() => present(selected), true);
});
$("kind").onchange = () => exclusively(presentNext, true);
$("add").onclick = () => arm(!clicks.taker);
