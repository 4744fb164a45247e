// The panels of live output, with search and pause: one agent's, and a project's.
import { download, path, save, withQuery } from '../lib/api.js';
import { coloured, uncoloured } from '../lib/colours.js';
import { h } from '../lib/dom.js';
import { clock, inProject, joined, plural, since } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { here } from '../lib/routes.js';
import { KEPT, mergedTail, readLines, tail } from '../lib/tail.js';
import { advice, button, empty, fetched, search, select } from './parts.js';
import { attempt } from './toasts.js';

const ESCAPES = /(\x1b\[[0-9;?]*[A-Za-z])/;

// Every second piece of a split is what it was split on.
const wrapMatches = (text, pattern, wrap, other) => text.split(pattern).map((piece, i) => (i % 2 ? wrap(piece) : other(piece)));

// folded shows a line that is a JSON object as its level and message, and opens to all of its fields.
function folded(text) {
  if (!text.startsWith('{')) return null;
  let fields;
  try {
    // Where the browser can, numbers keep their digits.
    fields = JSON.parse(text, (key, value, raw) => (typeof value === 'number' && JSON.rawJSON ? JSON.rawJSON(raw.source) : value));
  } catch {
    return null;
  }
  const first = (...keys) => keys.map((key) => fields[key]).find((value) => typeof value === 'string');
  const level = first('level', 'severity', 'levelname') ?? '';
  const tone = /^(err|fatal|panic|crit)/i.test(level) ? 'fg1' : /^warn/i.test(level) ? 'fg3' : 'dim';
  return h('details', h('summary', level && h('span', { class: tone }, `${level} `), first('msg', 'message', 'event') || text), h('pre', JSON.stringify(fields, null, 2)));
}

function describe(line, pattern) {
  if (line.mark) return h('div.mark', { key: line.id }, line.mark);
  // Escapes other than colours are shown, faintly, and never obeyed.
  const plain = (text) => wrapMatches(text, ESCAPES, (escape) => h('span.escape', escape), String);
  const text = pattern
    ? wrapMatches(uncoloured(line.text), pattern, (match) => h('mark', match), plain)
    : folded(line.text) ?? coloured(line.text).map((piece) => (piece.classes ? h('span', { class: piece.classes }, plain(piece.text)) : plain(piece.text)));
  return h('div', { key: line.id }, h('time', line.time && clock(line.time)), line.agent && h('cite', { title: line.agent }, inProject(line.agent, here().id)), h('span', text));
}

export function logsPanel(signal, agent) {
  const { name } = agent();
  const live = tail(signal, agent);
  const kept = watch(signal, () => agent() && path`agents/${name}/logs/previous`, { on: 'audit' });
  const draw = panel();
  let earlier = null; // the replaced container that is shown: its ID, and its lines once they are read

  // A container's number changes with each replacement, so it is chosen by its ID.
  const numberOf = (id) => kept.data?.items.find((item) => item.container_id === id)?.previous;
  const choose = (id) => (earlier = id ? { id, read: fetched(() => readLines(name, { previous: numberOf(id), tail: KEPT }, signal)) } : null);
  const choice = (item) => [item.container_id, joined(item.version, `replaced ${since(item.replaced_at)} ago`)];

  return () => {
    if (earlier && !numberOf(earlier.id)) earlier = null;
    const { data, error } = earlier?.read ?? {};
    const log = earlier ? { lines: data ?? [], error: error && { message: error } } : live;
    const route = withQuery(path`agents/${name}/logs`, earlier ? { previous: numberOf(earlier.id) } : { timestamps: true });
    const nothing = earlier
      ? data && empty('No output', 'That container printed nothing.')
      : agent().container_id ? live.opened && empty('No output yet', 'Lines appear here as the agent prints them.') : empty('No container', 'This agent has no output until it is started.');
    return draw({
      log, nothing, source: earlier?.id,
      picker: kept.data?.items.length > 0 && select('Container', earlier?.id, [['', 'Present container'], ...kept.data.items.map(choice)], choose),
      saver: (earlier || agent().container_id) && button('Download all of it', attempt(() => download(`${name}.log`, route)), { glyph: 'down', iconOnly: true }),
    });
  };
}

export function projectLogsPanel(signal, project, agents) {
  const log = mergedTail(signal, agents);
  const draw = panel();
  const saveLines = () => save(`${project}.log`, new Blob(log.lines.map((line) => `${line.time} ${line.agent} ${line.text}\n`)));
  return () => draw({
    log,
    nothing: log.opened && empty('No output yet', 'Lines appear here as the agents print them.'),
    saver: button('Download these lines', saveLines, { glyph: 'down', iconOnly: true }),
  });
}

// panel returns a function that draws a log. A source is the name of one that no longer grows.
function panel() {
  let shown;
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

  function togglePause(log) {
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

  return ({ log, source, nothing, picker, saver }) => {
    if (source !== shown) [shown, paused, atEnd] = [source, null, true];
    const all = (paused ?? log).lines;
    const matches = (line) => pattern.test(uncoloured(line.text)) || pattern.test(line.agent ?? '');
    const lines = pattern ? all.filter((line) => !line.mark && matches(line)) : all;
    const note = paused ? `Paused, ${plural(log.count - paused.count, 'new line')}` : pattern && plural(lines.length, 'match', 'matches');
    return h('section.card.logs',
      h('header',
        h('h2', 'Logs'),
        picker,
        h('span.muted', note),
        h('div.actions',
          search('Search logs', null, setSearch),
          !source && button(paused ? 'Follow' : 'Pause', () => togglePause(log), { glyph: paused ? 'play' : 'pause' }),
          saver)),
      log.error && h('p.error', advice(log.error.message)),
      h('div.lines', { role: 'log', 'aria-live': 'off', 'aria-label': 'Output', tabindex: 0, onscroll, after }, lines.map(row),
        !lines.length && (pattern ? empty('No line matches', 'Only the lines loaded here are searched.') : nothing)),
      !atEnd && button('Latest', () => (atEnd = true), { glyph: 'down', kind: 'latest' }));
  };
}
