// A run's timeline: one bar for each agent, on one axis of time.
import { h } from '../lib/dom.js';
import { capital, date, joined, now, precise } from '../lib/format.js';
import { byGroup, groupLook, isCulprit, onlyFollowed, rowsOf } from '../lib/groups.js';
import { agentURL } from '../lib/routes.js';
import { isFinal, isPlan, isRun, outcomeLook, reasonWords, rewindWords, versionWords } from '../lib/words.js';
import { advice, state } from './parts.js';

const phases = { waiting: 'waiting for its turn', draining: 'finishing its work', down: 'down', gate: 'being checked' };

export const legend = () => h('ul.legend', Object.keys(phases).map((phase) => h('li', h('i.phase', { class: phase }), capital(phase))));

// dataDetails says what a change saved of the data of an agent or a group, what it rewound it to, and where the data from before is.
export function dataDetails(members) {
  const parts = members.filter(({ restored }) => restored && !restored.of);
  const { restored } = parts.find((row) => !row.restored.failed) ?? parts[0] ?? {};
  const { checkpoint } = members.find((row) => row.checkpoint) ?? {};
  const saved = checkpoint && checkpoint !== restored?.checkpoint && checkpoint !== restored?.displaced && h('p.muted', 'Data saved as the checkpoint ', h('code', checkpoint));
  if (!restored) return saved;
  const [id, alone] = [h('code', restored.checkpoint), members.length === 1];
  const undoing = restored.undid ? `, undoing ${restored.undid}` : '';
  return [
    saved,
    restored.spared && h('p', h('strong', 'Data not rewound'), ', since it may hold others’ work. Restoring the checkpoint ', id, ' rewinds it.'),
    !restored.spared && (restored.failed
      ? h('p.error', 'The data could not be rewound to ', id, ', and is as the new release left it.')
      : h('p', h('strong', restored.dry_run ? 'Data would be rewound' : 'Data rewound'), ' to ', id, `, taken ${date(restored.taken_at)}${undoing}${alone ? `: ${rewindWords(restored)}` : ''}.`)),
    parts.map(({ agent, restored: part }) => [
      !alone && !restored.failed && h('p', `${agent}: ${part.failed ? 'not rewound' : rewindWords(part)}`),
      part.notes?.map((note) => h('p.muted', note)),
    ]),
    restored.displaced && h('p.muted', `The data ${restored.failed ? 'as the new release left it' : 'from before the restore'} is in the checkpoint `, h('code', restored.displaced)),
  ];
}

// changeDetails is what a person needs to know about one change beyond its outcome, and beyond its account's state.
export const changeDetails = ({ account, ...change }) => [
  change.logs && h('figure.output', h('figcaption.muted', 'What it printed'), h('pre', { tabindex: 0 }, change.logs)),
  change.changed?.length > 0 && h('p.muted', change.outcome === 'rolled_back' ? 'Tried to change: ' : 'Changed: ', h('code', change.changed.join(', '))),
  change.tested && !account && h('p.muted', `Tested: it ${change.tested}.`),
  !change.group && (account ? [h('p', advice(account.data)), change.restored?.notes?.map((note) => h('p.muted', note))] : dataDetails([change])),
  change.notes?.map((note) => h('p.muted', advice(note))),
  account && h('p', advice(account.next)),
];

function spansOf(row, end) {
  const marks = row.timeline ?? [];
  return marks
    .map(({ phase, since }, i) => ({ phase, from: Date.parse(since), to: marks[i + 1] ? Date.parse(marks[i + 1].since) : end }))
    .filter((span) => span.phase !== 'done');
}

function rowLook(row, spans, final) {
  if (row.outcome) return outcomeLook(row);
  if (final) return ['warn', 'dash', 'Not reached'];
  const phase = spans.at(-1)?.phase ?? 'waiting';
  return phase === 'waiting' ? ['quiet', 'clock', 'Waiting'] : ['info', 'spinner', capital(phase)];
}

export function timeline(op) {
  const final = isFinal(op);
  const start = Date.parse(op.created_at);
  const end = final ? Date.parse(op.finished_at) : now();
  // While it runs the axis grows in steps, so that finished bars mostly hold still.
  const length = final ? Math.max(end - start, 1) : 5000 * 2 ** Math.max(0, Math.ceil(Math.log2(Math.max(end - start, 1) / 5000)));
  const share = (ms) => `${Math.max(0, Math.min(100, (100 * ms) / length)).toFixed(2)}%`;
  const bars = isRun(op) && !op.result.dry_run;

  function draw(row) {
    const spans = spansOf(row, end);
    const describe = (span) => `${phases[span.phase]} ${precise(span.to - span.from)}`;
    const down = spans.filter((span) => span.phase === 'down').reduce((sum, span) => sum + span.to - span.from, 0);
    const words = row.outcome ? joined(reasonWords(onlyFollowed(row) ? 'group' : row.reason), versionWords(row), down > 0 && `down ${precise(down)}`) : !final && row.progress;
    return h('li', { key: row.agent, class: row.group && 'member' },
      h('a', { href: agentURL(row.agent) }, row.agent),
      h('div.outcome', state(rowLook(row, spans, final)), h('span.muted', words)),
      bars && h('div.track', { role: 'img', 'aria-label': spans.map(describe).join(', ') || 'not begun' },
        spans.map((span) => h('i.phase', { class: span.phase, title: describe(span), style: { left: share(span.from - start), width: share(span.to - span.from) } }))),
      !onlyFollowed(row) && h('div.more', row.error && h('p.error', advice(row.account?.state ?? row.error.message)), changeDetails(row)));
  }

  // A group is one incident: its state, the member that failed, the others, and then its data.
  function drawGroup([group, members]) {
    if (!group) return members.map(draw);
    const data = dataDetails(members);
    return [
      h('li.group', { key: `group ${group}` }, state(groupLook(group, members, isPlan(op)))),
      ...members.toSorted((a, b) => isCulprit(b) - isCulprit(a)).map(draw),
      data && h('li.member.data', { key: `data ${group}` }, h('div', data)),
    ];
  }

  // By name, not by progress: a row must not move away from under the eye.
  const rows = (isRun(op) ? [...(op.result.agents ?? []), ...(op.result.remaining ?? [])] : rowsOf(op)).sort((a, b) => a.agent.localeCompare(b.agent, 'en', { numeric: true }));
  return h('ol.timeline', { class: !bars && 'bare' },
    bars && h('li.axis', { 'aria-hidden': 'true' }, h('div', [0, 0.5, 1].map((part) => h('span', precise(part * length))))),
    byGroup(rows).flatMap(drawGroup));
}
