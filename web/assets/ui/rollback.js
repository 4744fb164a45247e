// A rollback: the choice of a revision, what a dry run says of it, and only then the confirmation.
import { dryRun, get, path, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { joined, since } from '../lib/format.js';
import { rowsOf } from '../lib/groups.js';
import { cause, endingWords, outcomeWords, reasonWords, versionWords } from '../lib/words.js';
import { forceOption, operatorButton } from './actions.js';
import { ask } from './dialog.js';
import { advice, checkbox, fetched, select } from './parts.js';
import { changeDetails, dataDetails } from './timeline.js';
import { track } from './toasts.js';

export const rollbackButton = (agent) => operatorButton('Roll back', () => propose(agent), { glyph: 'undo', name: `Roll back ${agent.name}` });

const choice = ({ number, version, ended, ended_at: at }) =>
  [String(number), joined(`Revision ${number}`, version, `${endingWords(ended)}${at ? ` ${since(at)} ago` : ''}`)];

function propose({ name, busy }) {
  const route = path`agents/${name}/rollback`;
  const revisions = fetched(() => get(path`agents/${name}/revisions`));
  const request = {};
  let planning, plan;

  function makePlan() {
    planning?.abort();
    planning = new AbortController();
    const mine = (plan = fetched(() => dryRun(route, request, planning.signal, (op) => (mine.progress = op.progress))));
  }
  const set = (key) => (value) => {
    request[key] = value;
    makePlan();
  };

  makePlan();
  ask({
    title: `Roll back ${name}?`,
    body: () => [
      select('Revision', String(request.to || ''), [
        ['', request.keep_settings ? 'The last other image' : 'The previous revision'],
        ...(revisions.data?.items ?? []).filter(({ ended }) => ended !== 'current').map(choice),
      ], (number) => set('to')(Number(number))),
      revisions.error && h('p.error', advice(revisions.error)),
      h('div',
        checkbox('Keep today’s settings, so that only the image goes back', request.keep_settings, set('keep_settings')),
        checkbox('Also rewind its data to what that revision last had', request.data, set('data'))),
      h('div.plan.files', { tabindex: 0, role: 'group', 'aria-label': 'What will change' }, describe(plan)),
      h('p', 'Upgrades then skip the revision that it leaves. ', busy ? 'It is busy now, so' : 'If it is busy,', ' drover waits for its task to end.'),
      forceOption(),
    ],
    ready: () => plan.data?.state === 'succeeded',
    confirm: () => 'Roll back',
    action: async (fields) => track(await post(route, { ...request, force: 'force' in fields })),
    closed: () => planning.abort(),
  });
}

function describe({ data: op, error, progress }) {
  if (error || op?.error) return h('p.error', advice(error ?? cause(op)));
  if (!op) return h('p.muted', progress || 'Making the plan…');
  const rows = rowsOf(op);
  return h('div',
    rows.map((row) => [h('p', h('strong', `${row.agent}: ${versionWords(row) || joined(row.reason === 'group' ? 'Stopped and started' : outcomeWords(row), reasonWords(row.reason))}`)), changeDetails(row)]),
    op.result.group && dataDetails(rows),
    h('p.muted', rows.some((row) => row.restored) ? 'The present data is kept as a checkpoint.' : 'Its data stays as it is.'));
}
