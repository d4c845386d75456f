// Presents links drawn at random, without their confidence, to be marked right or wrong.

import { showCloseUps } from "./closeups.js";
import { $, showFacts } from "./dom.js";
import { exclusively, send } from "./editing.js";
import { ask, goTo, state, watch } from "./state.js";

const VERDICTS = { y: "right", n: "wrong", s: "unsure" };
let link = null;

async function present() {
  if (state.mode !== "sample" || !state.info) return;
  const { link: drawn, tally } = await ask("sample");
  const panels = drawn?.ends.map(({ place, radii }, i) => ({
    t: drawn.t - 1 + i,
    title: i ? "After" : "Before",
    centre: drawn.centres[i],
    around: [place],
    marks: [{ place, radii, colour: "#fff" }],
  }));
  // The view widens to hold both ends of a long link.
  const length = drawn && Math.hypot(...drawn.ends[1].place.map((place, i) => place - drawn.centres[1][i]));
  await showCloseUps(panels ?? [], drawn?.ends[1].radii.map((radius) => Math.max(radius, length / 3)));
  link = drawn;
  if (link) goTo(link.t);
  $("sample-question").textContent = link
    ? "Is the ringed nucleus on the right the one on the left, or its daughter?"
    : "No link is left to mark.";
  showFacts($("tally"), [["Right", tally.right], ["Wrong", tally.wrong], ["Cannot tell", tally.unsure]]);
}

/** Acts on a key, and says whether it was one of the sample's. */
export function sampleKey(key) {
  if (key !== "u" && !(link && Object.hasOwn(VERDICTS, key))) return false;
  exclusively(async () => {
    if (key === "u") await send({ action: "unmark" });
    else await send({ action: VERDICTS[key], id: link.id }, `Marked as ${VERDICTS[key]}.`);
    await present();
  });
  return true;
}

watch("mode run", () => {
  link = null;
  exclusively(present, true);
});
watch("final", () => link || state.mode !== "sample" || exclusively(present));
