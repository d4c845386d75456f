// The time slider, over a chart of the nuclei, divisions and triggers of each frame.

import { $, beforeRepaint, blank, coalesced } from "./dom.js";
import { goTo, loadFrame, refresh, state, update, watch } from "./state.js";
import { showFrame } from "./viewer.js";

const FRAME_MS = 80;
const chart = $("timeline").firstElementChild;

const drawChart = beforeRepaint(() => {
  const context = blank(chart), { clientWidth: width, clientHeight: height } = chart;
  if (!state.info?.counts.length) return;
  const { counts, frames, triggers } = state.info, X = (t) => (t * width) / Math.max(frames - 1, 1);
  const most = (column) => counts.reduce((top, each) => Math.max(top, each[column]), 1);
  const [nuclei, divisions] = [most(0), most(2)];
  context.moveTo(0, height);
  counts.forEach(([count], t) => context.lineTo(X(t), height - ((height - 2) * count) / nuclei));
  context.lineTo(X(counts.length - 1), height);
  context.fillStyle = "#5ec8f244";
  context.fill();
  context.fillStyle = "#dfe4ec";
  counts.forEach(([, , count], t) => context.fillRect(X(t) - 0.75, height, 1.5, (-0.6 * height * count) / divisions));
  context.fillStyle = "#ffc061";
  for (const { t } of triggers) context.fillRect(X(t) - 1.5, 0, 3, 6);
});
chart.title = "Nuclei (area), divisions (bars) and triggers (dots)";
new ResizeObserver(drawChart).observe(chart);

function duration(seconds) {
  const two = (value) => `${Math.floor(value)}`.padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two((seconds / 60) % 60)}:${two(seconds % 60)}`;
}

const showClock = coalesced(async () => {
  const frame = await loadFrame(state.t);
  const time = frame?.time_s === null || !frame ? "" : ` · ${duration(Math.abs(frame.time_s))}`;
  $("clock").textContent = frame ? `Frame ${frame.t} of 0–${state.info.frames - 1}${time}` : "";
});

let playing = null;
export async function togglePlay() {
  const mine = (playing = playing || !state.info ? null : {});
  $("play").textContent = mine ? "Pause" : "Play";
  if (mine && state.t >= state.info.frames - 1) goTo(0);
  while (mine && playing === mine) {
    await Promise.all([showFrame(), new Promise((done) => setTimeout(done, FRAME_MS))]);
    if (playing !== mine) return;
    if (state.t >= state.info.frames - 1) return togglePlay();
    goTo(state.t + 1);
  }
}

export function followNewest() {
  goTo(Infinity);
  update({ follow: true });
  refresh();
}

watch("info", drawChart);
watch("info t follow", () => {
  if (!state.info) return;
  Object.assign($("time"), { max: Math.max(state.info.frames - 1, 0), value: state.t });
  $("follow").checked = state.follow;
  $("follow").parentElement.hidden = state.info.state !== "running";
  showClock();
});
$("time").oninput = () => goTo(+$("time").value);
$("follow").onchange = () => ($("follow").checked ? followNewest() : update({ follow: false }));
$("play").onclick = togglePlay;
