// Building elements. Strings only ever become text nodes and attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (title, ...hint) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...hint));

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Redraws only the items that changed, so that focus and selection survive an update.
export function reconcile(parent, items, keyOf, draw) {
  const old = new Map([...parent.children].map((node) => [node.key, node]));
  const focused = [...parent.children].find((node) => node.contains(document.activeElement));
  const nodes = items.map((item) => {
    const [key, drawn] = [keyOf(item), JSON.stringify(item)];
    return old.get(key)?.drawn === drawn ? old.get(key) : Object.assign(draw(item), { key, drawn });
  });
  const kept = new Set(nodes);
  for (const node of old.values()) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused && !parent.contains(document.activeElement)) {
    nodes.find((node) => node.key === focused.key)?.querySelector("a, button")?.focus();
  }
}
