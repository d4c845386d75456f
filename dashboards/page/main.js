// Joins the parts: the tabs, the keyboard and the polling.

import { stepPlanes } from "./closeups.js";
import { curateKey } from "./curate.js";
import { $ } from "./dom.js";
import "./overview.js";
import { sampleKey } from "./sample.js";
import { goTo, refresh, state, update } from "./state.js";
import { followNewest, togglePlay } from "./timeline.js";
import "./tree.js";
import { fit, stepDepth } from "./viewer.js";

const POLL_MS = 500;
const tabs = document.querySelectorAll("nav button");

function switchTo(mode) {
  document.body.dataset.mode = mode;
  for (const tab of tabs) tab.ariaPressed = tab.dataset.mode === mode;
  update({ mode });
}

const deeper = (step) => (state.mode === "overview" ? stepDepth(step) : stepPlanes(step));
const MOVES = {
  ArrowLeft: (shift) => goTo(state.t - (shift ? 10 : 1)),
  ArrowRight: (shift) => goTo(state.t + (shift ? 10 : 1)),
  ArrowUp: () => deeper(-1),
  ArrowDown: () => deeper(1),
  Home: () => goTo(0),
  End: followNewest,
  " ": togglePlay,
  v: () => update({ axis: (state.axis + 1) % 3 }),
  m: () => $("slice").click(),
  o: () => $("outlines").click(),
  t: () => $("trails").click(),
  f: fit,
};

const editKey = (key, shift) => ({ curate: curateKey, sample: sampleKey })[state.mode]?.(key, shift);

addEventListener("keydown", (event) => {
  // Digits go by their place on the keyboard, since Shift changes their character.
  let key = event.code.match(/^Digit(\d)$/)?.[1] ?? (event.key.length > 1 ? event.key : event.key.toLowerCase());
  const command = event.ctrlKey || event.metaKey;
  if (command && key === "z" && !event.shiftKey) key = "u";
  else if (command || event.altKey) return;
  // A control that was reached with Tab keeps its own keys.
  const claimed = event.target.matches("button, input, select") && !/^[a-z0-9]$/.test(key);
  if (!state.info || claimed || event.target === $("find")) return;
  if (Object.hasOwn(MOVES, key)) MOVES[key](event.shiftKey);
  else if (event.repeat || !editKey(key, event.shiftKey)) return;
  event.preventDefault();
});

// A control that was used with the mouse gives the keys back.
addEventListener("click", (event) => {
  if (event.detail && document.activeElement.matches("button, input:not(#find)")) setTimeout(release);
});
addEventListener("change", ({ target }) => target.matches("select") && release());
const release = () => document.activeElement.blur();

for (const tab of tabs) tab.onclick = () => switchTo(tab.dataset.mode);
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => editKey(button.dataset.key, false);
switchTo("overview");

(async function poll() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  setTimeout(poll, Math.max(POLL_MS, 3 * (performance.now() - began)));
})();
