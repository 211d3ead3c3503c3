// Requests to the server. A new one on a route drops the one before, so no answer is stale.

const token = new URLSearchParams(location.search).get("token");
const latest = new Map();

export const drop = (route) => latest.get(route)?.abort();

/** The reply, which may hold an `error`; or null if the request was dropped. */
export async function ask(route, fields = {}) {
  drop(route);
  const controller = new AbortController();
  latest.set(route, controller);
  const options = { method: "POST", body: JSON.stringify(fields), signal: controller.signal };
  let reply;
  try {
    const response = await fetch(`api/${route}?${new URLSearchParams({ token })}`, options);
    reply = response.ok ? await response.json() : { error: await response.text() };
  } catch {
    reply = { error: "The explorer has stopped. Run `bnq explore` again." };
  }
  return controller.signal.aborted ? null : reply;
}
