// Sends edits one at a time, so that no key acts on something that the user has not yet seen.

import { complain, say } from "./dom.js";
import { ask, refresh, state } from "./state.js";

let waiting = 0, last = Promise.resolve();

/** Does `work` if nothing else is under way. If it is `patient`, it waits for its turn instead. */
export function exclusively(work, patient = false) {
  if (waiting && !patient) return;
  document.body.ariaBusy = ++waiting > 0;
  last = last.then(work).catch(complain).then(() => (document.body.ariaBusy = --waiting > 0));
}

export async function send(edit, done) {
  try {
    const answer = await ask("edit", {}, { ...edit, revision: state.info.revision });
    say(done ?? `Undone: ${answer.action} in frame ${answer.t}.`);
    return answer;
  } finally {
    await refresh();
  }
}
