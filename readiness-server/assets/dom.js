// Brings the document into line with a sketch of it. Only what differs is touched, so a selection, the focus
// and a screen reader's place outlast a refresh. Text only ever enters as text nodes.

const SVG_TAGS = ["svg", "path", "rect", "title"];

/** @type {WeakMap<Node, string>} */
const keys = new WeakMap();

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag @param {string | Sketch["attributes"]} attributes A string is the class.
 * @param {...Child} children @returns {Sketch}
 */
function h(tag, attributes, ...children) {
  return { tag, attributes: typeof attributes === "string" ? { class: attributes || undefined } : attributes, children };
}

/**
 * A child with no key of its own is known by its place, in which those that are left out count too.
 * @param {Child[]} children @returns {[string, Sketch | string][]}
 */
function keyed(children, place = "") {
  return children.flatMap((child, n) => {
    if (Array.isArray(child)) return keyed(child, `${place}${n}.`);
    if (!child) return [];
    if (typeof child !== "object") return [[`${place}${n}`, String(child)]];
    return [[`${child.tag} ${place}${child.attributes.key ?? n}`, child]];
  });
}

/** @param {Element} parent @param {Child[]} children */
function patch(parent, ...children) {
  const wanted = new Map(keyed(children));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = keys.get(node);
    if (key !== undefined && wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, sketch] of wanted) {
    const node = kept.get(key) ?? create(sketch);
    keys.set(node, key);
    update(node, sketch);
    if (node === next) next = node.nextSibling;
    else if (!next || !isInUse(node)) parent.insertBefore(node, next);
    else next = moveBehind(node, next);
  }
}

/** @param {Node} node */
const isInUse = (node) => node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);

/**
 * Moving a node would cost it the focus, so those before it make way. Gives the first of them.
 * @param {ChildNode} node @param {ChildNode} first
 */
function moveBehind(node, first) {
  while (first.nextSibling !== node && node.previousSibling) node.after(node.previousSibling);
  node.after(first);
  return first;
}

/** @param {Sketch | string} sketch */
function create(sketch) {
  if (typeof sketch === "string") return new Text();
  if (SVG_TAGS.includes(sketch.tag)) return document.createElementNS("http://www.w3.org/2000/svg", sketch.tag);
  return document.createElement(sketch.tag);
}

/** @param {Node} node @param {Sketch | string} sketch */
function update(node, sketch) {
  if (typeof sketch === "string") {
    if (node.nodeValue !== sketch) node.nodeValue = sketch;
  } else if (node instanceof Element) {
    const { key: _, ...attributes } = sketch.attributes;
    for (const name of node.getAttributeNames()) {
      if (attributes[name] === undefined) node.removeAttribute(name);
    }
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== undefined && node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    patch(node, ...sketch.children);
  }
}
