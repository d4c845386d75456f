// The counts, the verdict on the detection, the selected nucleus and the log of triggers.

import { $, coalesced, complain, element, number, showFacts } from "./dom.js";
import { ask, loadFrame, refresh, reveal, state, unit, watch } from "./state.js";
import { showFrame } from "./viewer.js";

const CHECK_REST_MS = 400;
const TONES = { running: "good", interrupted: "warn", failed: "bad" };

function showRuns() {
  const names = state.runs.map((run) => run.name);
  if (names.join("/") !== Array.from($("runs").options, (each) => each.value).join("/")) {
    $("runs").replaceChildren(...names.map((value) => Object.assign(element("option", value), { value })));
  }
  Object.assign($("runs"), { value: state.run, hidden: !names.length });
  if (!names.length) $("state").textContent = "Waiting for a run";
  const backlog = state.runs.find((run) => run.name === state.run)?.backlog ?? null;
  Object.assign($("count-backlog"), { textContent: backlog ?? "–", className: backlog > 3 ? "warn" : "" });
}

function showCounts() {
  const { info } = state;
  document.title = `${state.run} · livelineage`;
  const text = info.state + (info.skipped ? `, ${info.skipped} frames skipped` : "");
  Object.assign($("state"), { textContent: text, className: `badge ${TONES[info.state] ?? ""}`, title: info.reason ?? "" });
  $("count-frames").textContent = number(info.frames);
  $("count-nuclei").textContent = number(info.newest ?? info.counts.at(-1)?.[0] ?? 0);
  $("count-divisions").textContent = number(info.counts.reduce((sum, each) => sum + each[2], 0));
  $("count-edits").textContent = number(info.revision[1]);
}

function entry(title, outcome, tone, detail) {
  const item = element("li");
  item.append(element("span", title), element("span", outcome, tone), element("small", detail));
  return item;
}

function showLog() {
  const { triggers, incidents, fired, reason } = state.info;
  const fires = triggers.map((each) => {
    const tone = { done: "good", dry_run: "", failed: "bad" }[each.outcome] ?? "warn";
    const detail = `${each.cause}; ${each.detail} (${Math.round(each.latency_ms)} ms)`;
    const item = entry(`Frame ${each.t}: ${each.rule}`, each.outcome.replace("_", " "), tone, detail);
    item.onclick = () => reveal(each.t, (frame, row) => frame.track_id[row] === each.track_id).catch(complain);
    return [each.time_s, item];
  });
  const faults = incidents.map((each) => [each.time_s, entry(`At ${Math.round(each.time_s)} s`, "incident", "bad", each.detail)]);
  const items = [...fires, ...faults].sort(([a], [b]) => b - a).map(([, item]) => item);
  if (reason) items.unshift(entry("The run ended early", "", "", reason));
  $("log-title").textContent = fired ? `Triggers (${number(fired)})` : "Triggers";
  $("log").replaceChildren(...(items.length ? items : [element("p", "No rule has fired.", "hint")]));
}

const showCheck = coalesced(async () => {
  if (!state.info?.frames || state.mode !== "overview") return;
  if ($("verdict").className === "verdict") $("verdict").textContent = "Checking…";
  await showFrame();
  const { t } = state, findings = await ask("check", { t }), amiss = findings.some((each) => each.advice);
  $("check-title").textContent = `Detection in frame ${t}`;
  $("verdict").className = `verdict ${amiss ? "warn" : "good"}`;
  const warning = state.info.state === "running" ? "Check this before the experiment goes on." : "Something needs a look.";
  $("verdict").textContent = amiss ? warning : "Looks right. See that each nucleus has one outline.";
  $("findings").replaceChildren(...findings.flatMap(({ label, value, advice }) => [
    element("dt", label),
    element("dd", value, advice ? "warn" : ""),
    ...(advice ? [element("dd", advice, "wide warn")] : []),
  ]));
  await new Promise((done) => setTimeout(done, CHECK_REST_MS));
});

const showSelection = coalesced(async () => {
  const { selected } = state, frame = selected && (await loadFrame(selected.t));
  const row = frame ? frame.rowOf(selected.id) : -1;
  if (row < 0) return $("selection").replaceChildren(element("dd", "Click one in the image or the tree.", "wide hint"));
  const channel = state.info.channels[state.colour];
  showFacts($("selection"), [
    ...(frame.names[row] ? [["Name", frame.names[row]]] : []),
    ["Id", `${selected.id} in frame ${frame.t}`],
    ["Track", frame.track_id[row]],
    ["Parent", frame.parent_id[row] < 0 ? "none" : frame.parent_id[row]],
    ["Confidence", frame.confidence[row].toFixed(3)],
    ["Radius", `${frame.radius[row].toPrecision(2)} ${unit()}${frame.interpolated[row] ? ", interpolated" : ""}`],
    ...(channel ? [[`Expression: ${channel}`, `${+frame.value[row].toPrecision(3)}`]] : []),
  ]);
});

watch("runs run", showRuns);
watch("info", showCounts);
watch("info", showLog);
watch("info t mode", showCheck);
watch("run selected edits colour", showSelection);
$("runs").onchange = () => {
  history.replaceState(null, "", `?${new URLSearchParams({ run: $("runs").value })}`);
  refresh();
};
