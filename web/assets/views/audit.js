// The audit log, newest first, and whether its chain of hashes holds.
import { download, explain, get } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { date, now, plural } from '../lib/format.js';
import { runURL, withHere } from '../lib/routes.js';
import { entryDetails, entryLook } from '../ui/entries.js';
import { listing } from '../ui/listing.js';
import { advice, ago, button, checkbox, empty, heading, linkButton, notice, select, state } from '../ui/parts.js';
import { attempt } from '../ui/toasts.js';

const actions = [
  'apply', 'attention', 'backup', 'cancel', 'checkpoint', 'checkpoint_restore', 'complete', 'crash', 'data', 'delete', 'dependency',
  'engine', 'fleet_agent', 'fleet_restart',
  'follow', 'halt', 'heal', 'image_remove', 'leftover', 'lock', 'message', 'notify', 'probation', 'probation_end', 'put', 'release', 'restart', 'restore', 'resume', 'rollback',
  'rollover', 'rollover_approve', 'rollover_confirm', 'rollover_open', 'start', 'stop', 'store', 'token',
];
const periods = [['', 'Any time'], ['1', 'Last hour'], ['24', 'Last day'], ['168', 'Last week']];

// Verifying reads the whole log, so its result outlasts the view: paging does not ask again.
let check = null;

async function verify() {
  check = {};
  const result = await get('audit/verify', null).catch((error) => ({ error: explain(error) }));
  check = { ...result, at: new Date(now()).toISOString() };
  redraw();
}

function chain() {
  if (!check.at) return notice({ tone: 'quiet', glyph: 'spinner', title: 'Verifying the chain…', text: 'Each entry is hashed over the one before it.', actions: button('Verify again', null, { off: true }) });
  const actions = button('Verify again', verify);
  if (check.error) return notice({ tone: 'warn', glyph: 'question', title: 'The chain could not be checked', text: check.error, actions });
  if (!check.ok) return notice({ tone: 'bad', glyph: 'cross', title: `The chain is broken at entry ${check.bad_seq}`, text: check.problem, actions });
  const range = check.checked > 0 && [`, ${check.first_seq} to ${check.last_seq}. Head `, h('code.hash', check.head)];
  const title = ['The chain verifies', h('span.age', ' checked ', ago(check.at))];
  return notice({ tone: 'ok', glyph: 'audit', title, text: [plural(check.checked, 'entry', 'entries'), range], actions });
}

export function auditView({ signal, query }) {
  if (!periods.some(([hours]) => hours === query.hours)) delete query.hours; // the list could not show that it filters
  const parameters = ({ hours, ...rest }) => ({ ...rest, order: 'desc', since: hours > 0 && new Date(now() - hours * 3_600_000).toISOString() });
  const list = listing(signal, 'audit', query, { on: 'audit', parameters });
  if (!check) verify();
  let filtersShown = list.filtered; // on a phone

  // These are typed, with suggestions: a removed agent still has entries, and any request can be refused.
  const field = (name, label, suggestions) =>
    h('input', { value: query[name], placeholder: label, 'aria-label': label, list: suggestions, autocapitalize: 'off', oninput: (event) => list.filter(name)(event.target.value.trim()) });
  const nothing = () =>
    list.filtered
      ? empty('No entry matches', 'Names must match in full. To read the whole log:', 'drover audit')
      : empty('Nothing is recorded yet', 'Every change and refusal appears here. Begin with:', 'drover apply');

  const render = () => [
    heading('Audit', 'Who asked, what changed, what was refused, and what drover did by itself.',
      h('span.phone-only', checkbox('Show filters', filtersShown, (shown) => (filtersShown = shown))),
      button('Export', attempt(() => download('drover-audit.jsonl', 'audit/export')), { glyph: 'down' })),
    h('div.notices', { class: (check.ok || !check.at) && 'phone-last' }, chain()),
    h('div.toolbar.filters', { class: !filtersShown && 'phone-hidden' },
      field('agent', 'Agent', 'agent-names'),
      field('actor', 'Actor'),
      field('operation', 'Operation ID'),
      field('action', 'Action', 'actions'),
      select('Period', query.hours, periods, list.filter('hours')),
      h('datalist', { id: 'actions' }, actions.map((value) => h('option', { value }))),
      h('datalist', { id: 'agent-names' }, fleet.agents.map(({ name }) => h('option', { key: name, value: name })))),
    h('section.card', list.page((entries) => h('div.entries', entries.map(row)), nothing(), ['Newest', 'Older'])),
  ];
  return { title: 'Audit', render };
}

function row(entry) {
  return h('details', { key: entry.seq },
    h('summary',
      h('time.muted', { datetime: entry.time }, date(entry.time)),
      state(entryLook(entry)),
      h('span.what', h('strong', entry.action), ' ', entry.agent, ' ', h('span.muted', advice(entryDetails(entry)))),
      h('span.muted.by', entry.actor)),
    h('pre', JSON.stringify(entry, null, 2)),
    entry.operation && h('div.actions',
      linkButton('Open the operation', runURL(entry.operation)),
      linkButton('Its entries', withHere({ operation: entry.operation }))));
}
