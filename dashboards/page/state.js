// What every part of the page shares, and the frames that have been fetched.

import { request } from "./api.js";
import { clamp, coalesced } from "./dom.js";

export const state = {
  run: null, // its name
  runs: [],
  info: null, // as the server last described it
  final: 0, // the number of final frames
  edits: "", // differs whenever the edits do
  t: 0,
  follow: true,
  mode: "overview",
  selected: null, // {t, id, track}
  colour: "lineage",
  range: null, // of the expression shown
  axis: 0,
  outlines: true,
};

const watchers = [];

/** Calls `react` whenever one of the named parts of the state changes. */
export function watch(keys, react) {
  watchers.push([keys.split(" "), react]);
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const [keys, react] of watchers) if (keys.some((key) => changed.includes(key))) react();
}

export const ask = (route, parameters = {}, edit = null) => request(route, { run: state.run, ...parameters }, edit);
export const valueColumn = () => (state.colour === "lineage" ? "confidence" : state.colour);
export const unit = () => (state.info.length_unit === "um" ? "µm" : "px");
export const goTo = (t) => update({ t: clamp(t, 0, Math.max((state.info?.frames ?? 0) - 1, 0)), follow: false });

const KEPT_FRAMES = 48;
const frames = new Map();

class Frame {
  constructor(facts) {
    Object.assign(this, facts);
    this.size = this.id.length;
    this.place = [this.z, this.y, this.x];
    this.radii = [this.axial_radius, this.radius, this.radius];
  }

  rowOf(id) {
    if (!this.rows) {
      this.rows = new Map();
      this.id.forEach((each, row) => this.rows.set(each, row));
    }
    return this.rows.get(id) ?? -1;
  }

  /** Each nucleus's parent's row in the frame before, or -1. */
  upTo(before) {
    if (this.upFor?.deref() !== before) {
      this.up = Int32Array.from(this.parent_id, (id) => before.rowOf(id));
      this.upFor = new WeakRef(before);
    }
    return this.up;
  }

  childrenOf(id) {
    const rows = [];
    for (let row = 0; row < this.size; row++) if (this.parent_id[row] === id) rows.push(row);
    return rows;
  }

  /** Where a nucleus lies in another frame's image, which differs if the stage moved. */
  at(row, other = this) {
    return this.place.map((axis, i) => axis[row] - this.origin[i] + other.origin[i]);
  }

  label(row) {
    return this.names[row] || `nucleus ${this.id[row]}`;
  }
}

export function loadFrame(t) {
  if (t < 0 || t >= state.info.frames) return Promise.resolve(null);
  const live = t < state.final ? state.info.state : [state.info.frames, state.info.pictured];
  const key = JSON.stringify([state.run, t, state.edits, valueColumn(), live]);
  const frame = frames.get(key) ?? ask("frame", { t, value: valueColumn() }).then((facts) => new Frame(facts));
  frame.catch(() => frames.delete(key));
  frames.delete(key);
  frames.set(key, frame);
  if (frames.size > KEPT_FRAMES) frames.delete(frames.keys().next().value);
  return frame;
}

export const forgetFrames = () => frames.clear();

export function select(frame, row) {
  update({ selected: row < 0 ? null : { t: frame.t, id: frame.id[row], track: frame.track_id[row] } });
}

/** Goes to a frame, and selects the nucleus for which `matches` holds. */
export async function reveal(t, matches) {
  goTo(t);
  const frame = await loadFrame(state.t);
  const row = frame.id.findIndex((_, each) => matches(frame, each));
  select(frame, row);
  return row >= 0;
}

export const refresh = coalesced(async () => {
  const runs = await request("runs");
  const wanted = new URLSearchParams(location.search).get("run");
  const open = runs.filter((each) => each.backlog !== null);
  const named = (name, among = runs) => among.find((each) => each.name === name);
  // Someone who only watches is taken to each new run.
  const kept = state.follow && open.length ? named(state.run, open) ?? open[0] : named(state.run);
  const run = (named(wanted) ?? kept ?? runs[0])?.name ?? null;
  update({ runs });
  if (run === null) return;
  const info = await request("state", { run });
  if (run === state.run && JSON.stringify(info) === JSON.stringify(state.info)) return;
  const fresh = run === state.run ? {} : { run, selected: null, follow: true, colour: "lineage" };
  const changes = { info, final: info.counts.length, edits: info.revision.join(), ...fresh };
  // A frame's picture comes a moment after its nuclei.
  const newest = info.frames - 1 - (info.state === "running" && info.pictured === info.frames - 2);
  const t = changes.follow ?? state.follow ? newest : Math.min(state.t, info.frames - 1);
  update({ ...changes, t: Math.max(t, 0) });
});
