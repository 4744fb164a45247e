// One operation, live: a fleet run with its timeline, or a change to one agent.
import { path, withQuery } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { date, joined, now, precise } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { agentURL, runURL } from '../lib/routes.js';
import { awaitsApproval, cause, countWords, isFinal, isPlan, isRun, opLook, opTitle, outcomeWords, reasonWords, summary, tally, undoneRows } from '../lib/words.js';
import { approveButton, cancelButton, confirmButton } from '../ui/actions.js';
import { exchange, liveReplies } from '../ui/messages.js';
import { meter } from '../ui/operations.js';
import { advice, ago, card, empty, facts, heading, linkButton, loading, notice } from '../ui/parts.js';
import { planButton } from '../ui/plan.js';
import { changeDetails, legend, timeline } from '../ui/timeline.js';

export function runView({ signal, id }) {
  let ended = false;
  const withReply = liveReplies(signal);
  const resource = watch(signal, () => !ended && path`operations/${id}`, { on: 'operations', loaded: (op) => (ended = isFinal(op)) });

  function render() {
    const op = resource.data;
    if (resource.error?.code === 'not_found') {
      return h('div.card', empty('No such operation', 'Only the newest are kept. The audit log remembers the others:', 'drover audit'));
    }
    if (!op) return loading(resource);
    const took = precise((isFinal(op) ? Date.parse(op.finished_at) : now()) - Date.parse(op.created_at));
    return [
      heading(opTitle(op), [`By ${op.actor}, `, ago(op.created_at), isFinal(op) && ` · took ${took}`, ' · ', h('code', op.id)],
        linkButton('Audit entries', withQuery('#/audit', { operation: op.id }))),
      h('div.notices.verdict', verdict(op), caveats(op)),
      isRun(op) ? run(op) : op.result.group ? card('Its group', null, timeline(op)) : single(withReply(op)),
    ];
  }
  return { title: 'Run', render };
}

function verdict(op) {
  const [tone, glyph, title] = opLook(op);
  const fellShort = isFinal(op) && op.state !== 'succeeded';
  const counts = isRun(op) && countWords(op.result);
  const told = op.result.group || op.result.agents?.some((row) => row.error && cause(op).includes(row.error.message)); // in its rows
  const [undone] = undoneRows(op);
  const standing = isPlan(op) ? 'A dry run: this is what would happen. Nothing was changed.' : summary(op);
  return notice({
    tone, glyph, title,
    text: fellShort ? [counts, !told && [counts && h('br'), advice(op.result.account?.state ?? cause(op))]] : standing,
    actions: [
      cancelButton(op),
      undone && linkButton('See the rollback', runURL(undone.undone_by)),
      op.state === 'pending' && (awaitsApproval(op) ? approveButton(op.id) : confirmButton(op)),
      fellShort && op.kind === 'fleet_restart' && planButton('Run again', { upgrade: Boolean(op.result.upgrade) }),
    ],
  });
}

const caveats = (op) => [
  op.degraded && notice({ tone: 'warn', glyph: 'warning', title: 'The database was failing', text: 'The database could not be written while this ran. drover carried on.' }),
  op.result.lease_reacquired && notice({ tone: 'quiet', glyph: 'locks', title: 'Lease taken again', text: 'The fleet lease was lost on the way. Nobody else held it, so the run carried on.' }),
];

function run(op) {
  const { result } = op;
  const left = result.total - result.processed;
  const { changed, unchanged, restarted, skipped } = tally(result);
  const undone = undoneRows(op).length > 0;
  const figure = (label, value, tone) => h('div', { class: value > 0 && tone }, h('dt', label), h('dd', value));
  return [
    !result.dry_run && result.total > 0 && h('section.card.tally',
      h('dl',
        figure('Agents', result.total),
        figure('Succeeded', changed, undone ? 'warn' : 'ok'),
        figure('Replaced', result.recreated),
        figure('Unchanged', unchanged + restarted),
        figure('Failed', result.failures, 'bad'),
        figure('Skipped', skipped),
        figure(isFinal(op) ? 'Not reached' : 'To go', left, isFinal(op) && 'warn')),
      meter(result, undone)),
    result.total > 0 && (result.dry_run ? card('Plan', null, timeline(op)) : card('Timeline', legend(), timeline(op))),
    result.notes?.length > 0 && card('Notes', null, h('div.prose', changeDetails(result))),
  ];
}

function single(op) {
  const { result } = op;
  return card('Details', null,
    facts([
      ['Agent', op.agent && h('a', { href: agentURL(op.agent) }, op.agent)],
      ['Outcome', joined(outcomeWords(result), reasonWords(result.reason))],
      ['Exit code', !result.account && result.exit_code?.toString()],
      ['Reason', result.why],
      ['Request', result.request],
      ['Handover', result.handover && h('code', result.handover)],
      ['Approved by', result.approved_by],
      ['Opened', date(op.created_at)],
      ['Ended', op.finished_at && date(op.finished_at)],
    ]),
    h('div.prose', exchange(op), changeDetails(result)));
}
