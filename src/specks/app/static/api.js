// Requests to the server, which wants the link's token with each.

const token = new URLSearchParams(location.search).get("token");

/** The server said no, as opposed to saying nothing. One that was started again does not know this page. */
export class Refusal extends Error {}

export function address(path, query = {}) {
  const given = Object.entries({ ...query, token }).filter(([, value]) => value != null && value !== "");
  return `/api/${path}?${new URLSearchParams(given)}`;
}

export async function request(method, path, { query, body, signal } = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = isJson ? { "Content-Type": "application/json" } : {};
  const response = await fetch(address(path, query), {
    method,
    headers,
    signal,
    body: isJson ? JSON.stringify(body) : body,
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("The server was started again. Open its new link.");
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.detail ?? `The server failed (${response.status}). Its terminal says why.`);
}

export const get = async (path, query) => (await request("GET", path, { query })).json();
export const send = async (method, path, body, query) => (await request(method, path, { body, query })).json();
