// One timeline of what mattered to an agent: its versions, crashes, restores and alerts.
import { withQuery } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { joined, sentences } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { runURL } from '../lib/routes.js';
import { endingWords, leftUndone, versionWords } from '../lib/words.js';
import { entryDetails, entryLook, entryTitle } from './entries.js';
import { advice, ago, button, card, empty, loading, state } from './parts.js';

const FEW = 10;
const everyday = ['message', 'lock', 'cancel', 'checkpoint', 'image_remove', 'rollover_open', 'rollover_approve', 'rollover_confirm'];

function matters({ action, outcome, details }) {
  if (details.dry_run || everyday.includes(action)) return false;
  if (outcome === 'unchanged') return details.changed?.length > 0;
  if (outcome === 'skipped') return leftUndone({ outcome, reason: details.reason });
  return !['refused', 'cleared', 'planned', 'exported'].includes(outcome);
}

const revisionWords = (revision) => revision && `revision ${revision.number}, ${endingWords(revision.ended)}`;

// A revision is told with the entry of the operation that made it, or alone once that entry is too far back.
function events(entries, revisions) {
  const untold = new Set(revisions);
  const told = entries.filter(matters).map((entry) => {
    const { from, to, ...details } = entry.details;
    const made = (to || entry.outcome === 'created') && [...untold].find(({ operation }) => operation && operation === entry.operation);
    untold.delete(made);
    if (details.code === 'rolled_back' && details.message) [details.message] = sentences(details.message); // its advice may be out of date
    const version = joined(versionWords({ from, to }) || made?.version, revisionWords(made));
    return { ...entry, key: entry.seq, look: entryLook(entry), title: entryTitle(entry), text: entryDetails({ ...entry, details }), version };
  });
  const alone = [...untold].map((revision) => ({
    ...revision, key: `r${revision.number}`, time: revision.created_at, look: ['quiet', 'up', 'Version'], title: revision.version,
    text: revision.changed?.join(', '), version: revisionWords(revision),
  }));
  return [...told, ...alone].sort((a, b) => Date.parse(b.time ?? '1970') - Date.parse(a.time ?? '1970'));
}

const row = ({ key, look, title, text, version, operation, actor, time }) =>
  h('li', { key },
    state(look),
    h('div', h(operation ? 'a' : 'span', { href: operation && runURL(operation) }, title), h('p.muted', advice(text)), h('p', version)),
    h('span.muted.by', actor && time ? `${actor}, ` : actor, time && ago(time)));

export function historyPanel(signal, name, revisions) {
  const audit = watch(signal, withQuery('audit', { agent: name, order: 'desc', limit: 100 }), { on: 'audit' });
  let all = false;

  function content() {
    if (!audit.data) return loading(audit);
    const list = events(audit.data.items, revisions.data?.items ?? []);
    if (!list.length) return empty('Nothing recorded', 'New versions, crashes, restores and alerts appear here.');
    const hidden = all ? 0 : list.length - FEW;
    return [
      h('ul.operations.history', (hidden > 0 ? list.slice(0, FEW) : list).map(row)),
      hidden > 0 && h('div.pager', button(`Show ${hidden} more`, () => (all = true))),
    ];
  }
  return () => card('History', h('a', { href: withQuery('#/audit', { agent: name }) }, 'All entries'), content());
}
