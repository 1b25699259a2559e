// The server's JSON routes.

const TIMEOUT_MS = 20_000;

async function call(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  } catch {
    throw new Error("the console does not answer: is cinga still running?");
  }
  const body = await response.json().catch(() => ({ error: `the console answered ${response.status}` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (route, query = {}) => call(`${route}?${new URLSearchParams(query)}`);

export const post = (route, order = {}) =>
  call(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order) });
