// Short reports on what this user has just asked for. Bad news stays until it is dismissed.
import { explain, path } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { joined } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { runURL } from '../lib/routes.js';
import { isFinal, opLook, opTitle, summary } from '../lib/words.js';
import { icon } from './icons.js';
import { advice, button } from './parts.js';

const LINGER = 4000;
const MOST = 4;
const shown = new Set();
let count = 0;

function show(describe) {
  const toast = { key: count++, describe, life: new AbortController() };
  shown.add(toast);
  if (shown.size > MOST) dismiss(shown.values().next().value);
  redraw();
  return toast;
}

function dismiss(toast) {
  toast.life.abort();
  shown.delete(toast);
  redraw();
}

export const clearToasts = () => shown.forEach(dismiss);

export function tell(title) {
  setTimeout(dismiss, LINGER, show(() => ({ look: ['ok', 'check'], title })));
}

// attempt returns a handler that runs action and reports its failure.
export const attempt = (action) => async (...values) => {
  try {
    await action(...values);
  } catch (error) {
    show(() => ({ look: ['bad', 'warning'], title: 'That did not work', text: explain(error) }));
  }
};

// track reports on an operation until it has ended.
export function track(op) {
  const toast = show(() => {
    const look = opLook(op);
    return { look, title: h('a', { href: runURL(op.id) }, opTitle(op)), text: joined(look[2], summary(op)) };
  });
  const loaded = (latest) => {
    op = latest;
    if (isFinal(op)) toast.life.abort();
    if (op.state === 'succeeded' || op.state === 'pending') setTimeout(dismiss, LINGER, toast);
  };
  watch(toast.life.signal, path`operations/${op.id}`, { on: 'operations', loaded });
}

export const toasts = () => h('div.toasts', { role: 'status' }, [...shown].map(draw));

function draw(toast) {
  const { look: [tone, glyph], title, text } = toast.describe();
  const close = button('Dismiss', () => dismiss(toast), { glyph: 'cross', kind: 'ghost', iconOnly: true });
  return h('div.toast', { key: toast.key, class: tone }, icon(glyph), h('div', h('strong', title), h('p', advice(text))), close);
}
