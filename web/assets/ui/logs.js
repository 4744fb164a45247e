// The panel of an agent's live output, with search and pause.
import { h } from '../lib/dom.js';
import { clock, plural } from '../lib/format.js';
import { tail } from '../lib/tail.js';
import { button, empty, search } from './parts.js';

const ESCAPES = /(\x1b\[[0-9;?]*[A-Za-z])/;

// Every second piece of a split is what it was split on.
const wrapMatches = (text, pattern, wrap, other) => text.split(pattern).map((piece, i) => (i % 2 ? wrap(piece) : other(piece)));

function describe(line, pattern) {
  if (line.mark) return h('div.mark', { key: line.id }, line.mark);
  // A terminal's escapes are shown, faintly, and never obeyed.
  const plain = (text) => wrapMatches(text, ESCAPES, (escape) => h('span.escape', escape), String);
  const text = pattern ? wrapMatches(line.text, pattern, (match) => h('mark', match), plain) : plain(line.text);
  return h('div', { key: line.id }, h('time', line.time && clock(line.time)), h('span', text));
}

export function logsPanel(signal, agent) {
  const log = tail(signal, agent);
  let pattern = null;
  let described = new WeakMap(); // a line is described once for each search, so drawing it again is free
  let paused = null; // the lines and the count at the moment of the pause
  let atEnd = true;
  let top = 0;

  function setSearch(text) {
    pattern = text && new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')})`, 'i');
    described = new WeakMap();
    atEnd = true;
  }

  function togglePause() {
    paused = paused ? null : { lines: [...log.lines], count: log.count };
    atEnd ||= !paused;
  }

  // Only a move upwards leaves the end: new lines also put the end out of sight, for a moment.
  function onscroll({ target }) {
    const nearEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
    atEnd = nearEnd || (atEnd && target.scrollTop >= top);
    top = target.scrollTop;
  }

  function after(element) {
    const selection = getSelection();
    if (!atEnd || (!selection.isCollapsed && element.contains(selection.anchorNode))) return;
    element.scrollTop = element.scrollHeight;
    top = element.scrollTop;
  }

  function row(line) {
    if (!described.has(line)) described.set(line, describe(line, pattern));
    return described.get(line);
  }

  function nothing() {
    if (pattern) return empty('No line matches', 'Only the lines loaded here are searched. For all of them:', `drover logs ${agent().name}`);
    if (!agent().container_id) return empty('No container', 'This agent has no output until it is started.', `drover start ${agent().name}`);
    return log.opened && empty('No output yet', 'Lines appear here as the agent prints them.');
  }

  return () => {
    const all = (paused ?? log).lines;
    const lines = pattern ? all.filter((line) => !line.mark && pattern.test(line.text)) : all;
    const note = paused ? `Paused, ${plural(log.count - paused.count, 'new line')}` : pattern && plural(lines.length, 'match', 'matches');
    return h('section.card.logs',
      h('header',
        h('h2', 'Logs'),
        h('span.muted', note),
        h('div.actions',
          search('Search logs', null, setSearch),
          button(paused ? 'Follow' : 'Pause', togglePause, { glyph: paused ? 'play' : 'pause' }))),
      log.error && h('p.error', log.error.message),
      h('div.lines', { role: 'log', 'aria-live': 'off', 'aria-label': 'Output', tabindex: 0, onscroll, after }, lines.map(row), !lines.length && nothing()),
      !atEnd && button('Latest', () => (atEnd = true), { glyph: 'down', kind: 'latest' }));
  };
}
