// Requests to the server. A new one on a route drops the one before, so no answer is stale.

import { notify } from "./notices.js";

const token = new URLSearchParams(location.search).get("token");
const latest = new Map();
let unfinished = 0;
let hasMissed = false;

export const drop = (route) => latest.get(route)?.abort();

/** The reply, which may hold an `error`; or null if the request was dropped or went unanswered. */
export async function ask(route, fields = {}) {
  drop(route);
  const controller = new AbortController();
  latest.set(route, controller);
  const options = { method: "POST", body: JSON.stringify(fields), signal: controller.signal };
  try {
    const response = await fetch(`api/${route}?${new URLSearchParams({ token })}`, options);
    const reply = response.ok ? await response.json() : { error: await response.text() };
    notify("stopped", "");
    return controller.signal.aborted ? null : reply;
  } catch {
    if (controller.signal.aborted) return null;
    hasMissed = true;
    notify("stopped", "The explorer has stopped. Run `bnq explore` again.", "fault");
    return null;
  }
}

/** Whether some request has gone unanswered since this was last called. */
export function takeMissed() {
  const missed = hasMissed;
  hasMissed = false;
  return missed;
}

/** The page counts as busy until all such work is done. */
export async function whileBusy(work) {
  unfinished += 1;
  document.body.ariaBusy = true;
  try {
    return await work;
  } finally {
    unfinished -= 1;
    document.body.ariaBusy = unfinished > 0;
  }
}
