// Building the page. Text only ever enters it as text nodes, so no name can become markup.

/** @type {(selector: string, within?: ParentNode) => any} */
export const $ = (selector, within = document) => within.querySelector(selector);
/** @type {(selector: string, within?: ParentNode) => any[]} */
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

/** An element, such as make("span.soft", {title}, "text"). */
export function make(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function coloured(element, colour) {
  element.style.setProperty("--colour", colour);
  return element;
}

/** Show `text` in an element, or hide it if there is none. */
export function tell(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

const drawn = new WeakMap();

/** Rebuild an element's children only when what they show has changed, so that no click or focus is lost. */
export function refill(element, shown, children) {
  const mark = JSON.stringify(shown);
  if (drawn.get(element) === mark) return;
  drawn.set(element, mark);
  element.replaceChildren(...children().filter(Boolean));
}

/** Give the keys back to the page. */
export const blur = () => $(":focus")?.blur();

/** Join those of the `parts` that say anything. */
export const joined = (mark, ...parts) => parts.filter(Boolean).join(mark);
export const number = (value) => value?.toLocaleString("en") ?? "";
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

let isKept = false;

/** Say what went wrong, until the next edit or image. News of a lost edit is `kept` until it is dismissed. */
export function alarm(error, kept = false) {
  if (isKept && !kept && !$("#alarm").hidden) return;
  isKept = kept;
  $("#alarm span").textContent = error.message ?? error;
  $("#alarm").hidden = false;
}

export function clearAlarm() {
  if (!isKept) $("#alarm").hidden = true;
}
