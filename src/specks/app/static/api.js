// Requests to the server, which wants the link's token with each. Their types come from its OpenAPI schema.

const token = new URLSearchParams(location.search).get("token");

/** The server said no, as opposed to saying nothing. One that was started again does not know this page. */
export class Refusal extends Error {}

function link(path, query) {
  const given = Object.entries({ ...query, token }).filter(([, value]) => value != null && value !== "");
  return `/api/${path}?${new URLSearchParams(Object.fromEntries(given))}`;
}

/** @type {Api.Address} */
export const address = link;

export async function request(url, options = {}) {
  const response = await fetch(url, options).catch(() => null);
  if (!response) throw new Error("The server does not answer. See whether it still runs in its terminal.");
  if (response.ok) return response;
  if (response.status === 401) throw new Error("The server was started again. Open its new link.");
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.detail ?? `The server failed (${response.status}). Its terminal says why.`);
}

/** @type {Api.Send} */
export const send = async (method, path, body, query, signal) => {
  const options = { method, signal, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(link(path, query), options)).json();
};

/** @type {Api.Get} */
export const get = async (path, query) => (await request(link(path, query))).json();
