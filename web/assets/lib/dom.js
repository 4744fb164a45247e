// Views describe the page with h(), and draw() changes only what differs from the last time. Nodes
// that stay keep their focus, scroll, selection and typed text. A string only ever becomes a text node.
import { visible } from './format.js';

const SVG = 'http://www.w3.org/2000/svg';
const drawn = new WeakMap(); // element → { description, nodes: its children by key }

class Description {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

// h('a.button', { href }, 'text', child, [more]) describes an element. Beside plain attributes:
//   key    tells the items of a list apart
//   on…    handles an event, after which the page is drawn again
//   style  an object of CSS properties
//   after  is called with the element each time that it has been drawn
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(' ') || null;
  return new Description(tag, attributes, flatten(rest, '', new Map()));
}

// A child without a key is known by its place. Empty places count, so a sibling that comes and
// goes displaces nobody.
function flatten(children, path, into) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) flatten(child, `${path}${place}.`, into);
    else if (child instanceof Description) into.set(`${path}${child.tag}:${child.attributes.key ?? place}`, child);
    else if (child || child === 0) into.set(`${path}${place}`, String(child));
  });
  return into;
}

function draw(element, description, finished) {
  const before = drawn.get(element);
  if (before?.description === description) return;
  const old = before?.description.attributes ?? {};
  for (const name in { ...old, ...description.attributes }) {
    if (old[name] !== description.attributes[name]) setAttribute(element, name, description.attributes[name]);
  }

  const nodes = new Map();
  for (const [key, node] of before?.nodes ?? []) {
    if (!description.children.has(key)) node.remove();
  }
  let next = element.firstChild;
  for (const [key, child] of description.children) {
    const node = before?.nodes.get(key) ?? create(element, child);
    if (child instanceof Description) draw(node, child, finished);
    else if (before?.description.children.get(key) !== child) node.data = visible(child);
    if (node === next) next = next.nextSibling;
    else if (node.isConnected && element.moveBefore) element.moveBefore(node, next); // keeps the focus
    else element.insertBefore(node, next);
    nodes.set(key, node);
  }
  drawn.set(element, { description, nodes });
  if (description.attributes.after) finished.push(() => description.attributes.after(element));
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode('');
  return document.createElementNS(child.tag === 'svg' ? SVG : parent.namespaceURI, child.tag);
}

function setAttribute(element, name, value) {
  if (name === 'key' || name === 'after') return;
  if (name.startsWith('on')) {
    // A changed option is drawn at once, so that nobody confirms a plan that was made for the old one.
    element[name] = value && ((event) => Promise.resolve(value(event)).finally(name === 'onchange' ? paint : redraw));
  } else if (name === 'style') {
    for (const property in value) element.style.setProperty(property, value[property]);
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? '' : value);
  }
}

let paint = () => {};
let due = false;
let rest = 0; // a drawing that was slow, as under a flood of logs, puts the next one off

// mount keeps root showing what render returns.
export function mount(root, render) {
  paint = () => {
    due = false;
    const began = performance.now();
    const finished = [];
    draw(root, h('div', render()), finished);
    for (const call of finished) call();
    rest = Math.min(500, 2 * (performance.now() - began));
  };
  paint();
}

// redraw asks for one more drawing, soon. It uses a timer, since a hidden tab gets no animation
// frames and its title must still change.
export function redraw() {
  if (!due) setTimeout(paint, Math.max(16, rest));
  due = true;
}
