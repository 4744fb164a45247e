// The small pieces that every view is made of.
import { explain } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { capital, date, since } from '../lib/format.js';
import { withoutFlags } from '../lib/words.js';
import { icon } from './icons.js';

// A button that is off stays in the tab order, so the focus is not lost when it goes off. `off` is
// the reason, or true.
export function button(label, action, { glyph, kind = '', name, off, iconOnly } = {}) {
  const attributes = {
    type: 'button',
    class: iconOnly ? `icon-only ${kind}` : kind,
    'aria-label': name ?? (iconOnly && label),
    'aria-disabled': Boolean(off) && 'true',
    title: typeof off === 'string' && off ? off : iconOnly && label,
    onclick: off ? null : action,
  };
  return h('button.button', attributes, glyph && icon(glyph), !iconOnly && label);
}

export const linkButton = (label, href) => h('a.button', { href }, label);

export const state = ([tone, glyph, label]) => h('span.state', { class: tone }, icon(glyph), label);
export const tag = ([tone, glyph, label], title) => h('span.tag', { class: tone, title }, glyph && icon(glyph), label);

export const ago = (time) => h('time', { datetime: time, title: date(time) }, `${since(time)} ago`);

// advice is a message of drover's own, with the `commands` in it set as code. It gets a capital
// only where its first word cannot be a name.
export function advice(text = '') {
  const sentence = withoutFlags(text).replace(/^(the|an?|its?|that|this|there|no|not|nothing|someone|cannot) /, capital);
  return sentence.split(/`([^`]+)`/).map((piece, i) => (i % 2 ? h('code', piece) : piece));
}

export const heading = (title, detail, ...actions) =>
  h('header.heading', h('div', h('h1', title), h('p.muted', detail)), h('div.actions', actions));

export const card = (title, tools, ...content) =>
  h('section.card', h('header', h('h2', title), h('div.actions', tools)), content);

// notice draws one, or a list of them.
export function notice(told) {
  if (Array.isArray(told)) return told.map(notice);
  const { key, tone, glyph, title, text, actions } = told;
  return h('div.notice', { key, class: tone }, icon(glyph), h('div', h('strong', title), h('p', text)), h('div.actions', actions));
}

export const empty = (title, text, command) =>
  h('div.empty', h('strong', title), h('p.muted', text), command && h('code.command', command));

// fetched returns { data } or { error } once read has ended, and neither until then.
export function fetched(read) {
  const result = {};
  read().then((data) => (result.data = data), (error) => (result.error = explain(error))).finally(redraw);
  return result;
}

// loading stands in for a resource that has no data yet.
export const loading = ({ error }) =>
  error ? empty('This could not be read', advice(error.message)) : h('p.loading.muted', 'Loading…');

// On a phone a table's rows become blocks, and a cell with a label shows it.
export const table = (name, columns, rows) =>
  h('table', { class: name }, h('thead', h('tr', columns.map((column) => h('th', { scope: 'col' }, column)))), h('tbody', rows));
export const cell = (label, ...content) => h('td', { 'data-label': label }, content);

export const facts = (pairs) =>
  h('dl.facts', pairs.filter(([, value]) => value).map(([name, value]) => h('div', { key: name }, h('dt', name), h('dd', value))));

// The "/" key moves to a view's first search box.
export function search(label, value, change) {
  const oninput = (event) => change(event.target.value);
  const input = h('input', { type: 'search', value, oninput, placeholder: label, 'aria-label': label, spellcheck: 'false', autocapitalize: 'off' });
  return h('label.search', icon('search'), input);
}

// options are [value, text] pairs.
export function select(label, value, options, change) {
  const option = ([key, text]) => h('option', { key, value: key, selected: key === (value ?? '') }, text);
  return h('select', { 'aria-label': label, onchange: (event) => change(event.target.value) }, options.map(option));
}

export const checkbox = (label, checked, change) =>
  h('label.checkbox', h('input', { type: 'checkbox', checked, onchange: (event) => change(event.target.checked) }), label);

// form calls submit with its named fields and itself, and not again until that call has ended.
export function form(name, submit, ...content) {
  async function onsubmit(event) {
    event.preventDefault();
    const element = event.target;
    if (element.ariaBusy) return;
    element.ariaBusy = 'true';
    try {
      await submit(Object.fromEntries(new FormData(element)), element);
    } finally {
      element.ariaBusy = null;
    }
  }
  return h('form', { class: name, onsubmit }, content);
}
