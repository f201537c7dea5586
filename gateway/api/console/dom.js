// Builds and updates the page. A string only ever becomes a text node, so no text can become markup.

import { visible } from "./unseen.js";

const SVG = "http://www.w3.org/2000/svg";
const SHOWN_AS_TEXT = new Set(["title", "aria-label"]);
const declared = new WeakMap();

/** An HTML element. `key` keeps its identity across updates; a function is an event handler. */
export const h = (tag, props, ...children) => fill(document.createElement(tag), props ?? {}, children);

export const svg = (tag, props, ...children) => fill(document.createElementNS(SVG, tag), props ?? {}, children);

/** Makes `parent` show `children`. Nodes that stay change in place, and keep their focus, scroll and typed text. */
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const pairs = nodes(children).map((fresh) => [spare.get(identity(fresh))?.shift(), fresh]);
  for (const unused of [...spare.values()].flat()) unused.remove();

  let cursor = parent.firstChild;
  for (const [old, fresh] of pairs) {
    // Moving a node blurs it, so the others move around the focused one.
    if (old?.contains(document.activeElement)) {
      while (cursor !== old) cursor = removeAndStep(cursor);
    }
    if (old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old ?? fresh, cursor);
    if (old) update(old, fresh);
  }
}

function fill(element, props, children) {
  declared.set(element, props);
  element.append(...nodes(children));
  for (const [name, value] of Object.entries(props)) assign(element, name, value);
  return element;
}

function assign(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) element[name] = value ?? null;
  else if (name === "value") element.value = value ?? "";
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : SHOWN_AS_TEXT.has(name) ? visible(value) : value);
}

/** Only a property whose declared value changed is assigned, so what the viewer typed or opened stays. */
function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const [before, after] = [declared.get(old) ?? {}, declared.get(fresh)];
  patch(old, [...fresh.childNodes]);
  for (const name of Object.keys({ ...before, ...after })) {
    if (before[name] !== after[name]) assign(old, name, after[name]);
  }
  declared.set(old, after);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(visible(child))));
}

function identity(node) {
  return `${node.nodeName} ${declared.get(node)?.key ?? ""}`;
}

function removeAndStep(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
