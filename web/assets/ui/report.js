// What happened in the last day, as `drover report` tells it. The server has the words.
import { h } from '../lib/dom.js';
import { capital, date } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { agentURL, runURL } from '../lib/routes.js';
import { stateLook } from '../lib/words.js';
import { advice, ago, button, state } from './parts.js';

const FEW = 3; // more would push the agents off the screen
const EVERY = 10_000;

const line = ({ text, bad, at, operation, printed = [], source }) =>
  h('div.event', { class: bad && 'bad' },
    h('p', advice(text), /^https?:\/\//i.test(source) && [' ', h('a', { href: source, title: source, target: '_blank', rel: 'noreferrer' }, 'Source')]),
    at && h(operation ? 'a.when' : 'span.when', { href: operation && runURL(operation) }, ago(at)),
    printed.map((output) => h('pre', output)));

const row = (key, name, lines) => h('li', { key }, h('div.who', name), h('div', lines.map(line)));

const agentRow = (part) =>
  row(part.agent, part.state ? [h('a', { href: agentURL(part.agent) }, part.agent), state(stateLook(part))] : [part.agent, h('span.muted', 'Removed')],
    [{ ...part, text: part.line, bad: part.events.some((event) => event.bad) }]);

export function reportPanel(signal) {
  // Registries limit how often they are asked, so the page takes what the server has heard from them.
  const report = watch(signal, 'report?cached=true', { on: 'operations', every: () => EVERY });
  let all = false;

  return () => {
    const { data, error } = report;
    if (error) return h('section.card.report', h('header', h('h2', 'Last 24 hours'), h('span.error', advice(error.message))));
    if (!data) return h('section.card.report', h('header', h('h2', 'Last 24 hours'), h('span.muted', 'Loading…')));
    const rows = [...(data.host.length ? [row('(host)', 'This host', data.host)] : []), ...data.agents.map(agentRow)];
    const hidden = all ? 0 : rows.length - FEW;
    return h('section.card.report',
      h('header', h('h2', { title: `Since ${date(data.since)}` }, 'Last 24 hours'), h('span', capital(data.summary)),
        h('div.actions', hidden > 0 && button(`Show ${hidden} more`, () => (all = true), { kind: 'ghost', name: 'Show all of the last 24 hours' }))),
      h('ul', hidden > 0 ? rows.slice(0, FEW) : rows),
      h('footer', [...data.unknown, `Last backup: ${data.backup_age}`].map((text) => h('p', advice(text)))));
  };
}
