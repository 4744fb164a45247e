// A run's timeline: one bar for each agent, on one axis of time.
import { h } from '../lib/dom.js';
import { capital, date, joined, now, precise } from '../lib/format.js';
import { agentURL } from '../lib/routes.js';
import { isFinal, outcomeLook, reasonWords, rewindWords, versionWords } from '../lib/words.js';
import { advice, state } from './parts.js';

const phases = { waiting: 'waiting for its turn', draining: 'finishing its work', down: 'down', gate: 'being checked' };

export const legend = () => h('ul.legend', Object.keys(phases).map((phase) => h('li', h('i.phase', { class: phase }), capital(phase))));

// dataDetails says what a change saved of an agent's data, what it rewound it to, and where the data from before the restore is.
function dataDetails({ checkpoint, restored }) {
  const saved = checkpoint && checkpoint !== restored?.checkpoint && checkpoint !== restored?.displaced && h('p.muted', 'Data saved as the checkpoint ', h('code', checkpoint));
  if (!restored) return saved;
  const id = h('code', restored.checkpoint);
  return [
    saved,
    restored.failed
      ? h('p.error', 'Its data could not be rewound to ', id, ', and is as the new container left it.')
      : h('p', h('strong', restored.dry_run ? 'Data would be rewound' : 'Data rewound'), ' to ', id, `, taken ${date(restored.taken_at)}: ${rewindWords(restored)}.`),
    restored.displaced && h('p.muted', 'The data from before the restore is in the checkpoint ', h('code', restored.displaced)),
    restored.notes?.map((note) => h('p.muted', note)),
  ];
}

// changeDetails is what a person needs to know about one change beyond its outcome.
export const changeDetails = (change) => [
  change.changed?.length > 0 && h('p.muted', 'Changed: ', h('code', change.changed.join(', '))),
  change.tested && h('p.muted', `Tested: it ${change.tested}.`),
  dataDetails(change),
  change.notes?.map((note) => h('p.muted', advice(note))),
  change.logs && h('figure.output',
    h('figcaption.muted', joined('Its last lines', change.exit_code !== undefined && `exit code ${change.exit_code}`)),
    h('pre', { tabindex: 0 }, change.logs)),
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
  const bars = !op.result.dry_run;

  function draw(row) {
    const spans = spansOf(row, end);
    const describe = (span) => `${phases[span.phase]} ${precise(span.to - span.from)}`;
    const down = spans.filter((span) => span.phase === 'down').reduce((sum, span) => sum + span.to - span.from, 0);
    const words = row.outcome ? joined(reasonWords(row.reason), versionWords(row), down > 0 && `down ${precise(down)}`) : !final && row.progress;
    return h('li', { key: row.agent },
      h('a', { href: agentURL(row.agent) }, row.agent),
      h('div.outcome', state(rowLook(row, spans, final)), h('span.muted', words)),
      bars && h('div.track', { role: 'img', 'aria-label': spans.map(describe).join(', ') || 'not begun' },
        spans.map((span) => h('i.phase', { class: span.phase, title: describe(span), style: { left: share(span.from - start), width: share(span.to - span.from) } }))),
      h('div.more', row.error && h('p.error', advice(row.error.message)), changeDetails(row)));
  }

  // By name, not by progress: a row must not move away from under the eye.
  const rows = [...(op.result.agents ?? []), ...(op.result.remaining ?? [])].sort((a, b) => a.agent.localeCompare(b.agent, 'en', { numeric: true }));
  return h('ol.timeline', { class: !bars && 'bare' },
    bars && h('li.axis', { 'aria-hidden': 'true' }, h('div', [0, 0.5, 1].map((part) => h('span', precise(part * length))))),
    rows.map(draw));
}
