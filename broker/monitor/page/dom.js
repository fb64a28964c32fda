// Building elements, and writing numbers. Strings only ever become text nodes.

export const find = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// el("td.number", {title: "..."}, "text", child). The attributes may be left out, and children
// that are falsy are skipped.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Leaves the page alone if nothing has changed, so that a selection survives an update.
export function show(parent, ...children) {
  const fresh = fill(parent.cloneNode(), {}, children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

export const empty = (title, ...hint) => el("div.empty", el("strong", title), el("span", hint));

export const meter = (share) =>
  el("span.meter", { "--share": Math.max(0, Math.min(1, share || 0)) });

const format = (options) => new Intl.NumberFormat("en", options).format;

export const whole = format({ maximumFractionDigits: 0 });
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });
export const score = format({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const exact = format({ maximumFractionDigits: 3 });
export const signed = format({ minimumFractionDigits: 3, signDisplay: "exceptZero" });
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const timeOfDay = (ms) => new Date(ms).toLocaleTimeString("en-GB");

export function bytes(n) {
  if (n >= 1e9) return `${compact(n / 1e9)} GB`;
  return n >= 1e6 ? `${compact(n / 1e6)} MB` : `${whole(n / 1e3)} kB`;
}

export const latency = (ms) => (ms < 1000 ? `${whole(ms)} ms` : `${compact(ms / 1000)} s`);

export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const COLOURS = 8;

// An environment has one colour everywhere on the page.
export function envColour(status, env) {
  const names = [...new Set(status.curves.map((curve) => curve.env))];
  return `var(--series-${names.indexOf(env) % COLOURS})`;
}
