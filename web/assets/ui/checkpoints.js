// An agent's checkpoints: the list, what has changed since one, and its restore after a dry run.
import { dryRun, get, path, post, withQuery } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, date, joined, plural, shortID } from '../lib/format.js';
import { rowsOf } from '../lib/groups.js';
import { watch } from '../lib/live.js';
import { cause, rewindWords } from '../lib/words.js';
import { checkpointButton, forceOption, open, operatorButton } from './actions.js';
import { ask } from './dialog.js';
import { advice, ago, button, card, cell, empty, fetched, loading, select, state, table, tag } from './parts.js';

const FEW = 6;
const reasons = { change: 'Before a change', displaced: 'Before a restore', schedule: 'Scheduled', manual: 'On request', agent: 'By the agent' };
const actions = { added: ['ok', 'plus', 'Added'], removed: ['bad', 'dash', 'Removed'], modified: ['info', 'roll', 'Modified'] };

// The panel is drawn for an agent that has checkpoints, or mounts of which it could have some.
export function checkpointsPanel(signal, current) {
  const { name } = current();
  const list = watch(signal, () => current() && path`agents/${name}/checkpoints`, { on: 'audit' });
  let all = false;

  const row = (checkpoint) =>
    h('tr', { key: checkpoint.id },
      h('td.name',
        h('strong', checkpoint.damaged ? 'Damaged' : reasons[checkpoint.reason] ?? checkpoint.reason), ' ',
        checkpoint.partial && tag(['quiet', 'undo', 'Partial'], 'It holds only the files that changed while a restore ran'),
        checkpoint.group && tag(['quiet', 'fleet', 'Group'], `It is of ${checkpoint.group.join(', ')}, which are restored as one`),
        checkpoint.kept && tag(['quiet', 'pin', 'Kept'], 'It stays until someone removes it'),
        h('p.muted', h('code', checkpoint.id), ' · ', ago(checkpoint.created_at)),
        checkpoint.parts?.map((part) => part.missing
          ? h('p.error', `The part of ${part.agent} is gone, so it cannot be restored.`)
          : h('p.muted', joined(part.agent, part.paths.join(', '), bytes(part.bytes)))),
        h('p', checkpoint.note)),
      cell('Image', h('div', checkpoint.image || (checkpoint.group ? '' : 'Before its first start'), h('p.muted', h('code', shortID(checkpoint.image_id))))),
      cell('Size', h('div', { title: `${bytes(checkpoint.added_bytes)} of it is not shared with an older one` },
        bytes(checkpoint.bytes), h('p.muted', plural(checkpoint.files, 'file')))),
      h('td.controls',
        operatorButton('Diff', () => showDiff(name, checkpoint, list.data.items), { kind: 'ghost', name: `Diff ${checkpoint.id}` }),
        operatorButton('Restore', () => proposeRestore(name, checkpoint), { kind: 'ghost', name: `Restore ${checkpoint.id}` })));

  function content(items) {
    if (!items) return loading(list);
    if (!items.length) return empty('No checkpoints', 'Unless that is turned off, drover takes one before each new image. To take one now:', `drover checkpoint create ${name}`);
    const hidden = all ? 0 : items.length - FEW;
    return [
      table('checkpoints', ['Checkpoint', 'Image', 'Size', h('span.unseen', 'Actions')], (hidden > 0 ? items.slice(0, FEW) : items).map(row)),
      h('div.pager',
        h('span.muted', `Together they take ${bytes(items.reduce((sum, item) => sum + item.added_bytes, 0))}.`),
        hidden > 0 && button(`Show ${hidden} more`, () => (all = true))),
    ];
  }

  return (spec) => (list.data?.items.length > 0 || spec?.mounts?.length > 0) && card('Checkpoints', checkpointButton(current()), content(list.data?.items));
}

const box = (label, ...content) => h('div.plan.files', { tabindex: 0, role: 'group', 'aria-label': label }, content);

function showDiff(name, { id }, others) {
  const shown = new AbortController();
  let to, diff;
  function compare(other) {
    to = other;
    diff = fetched(() => get(withQuery(path`agents/${name}/checkpoints/${id}/diff`, { to }), shown.signal));
  }
  const choices = others.filter((other) => other.id !== id && !other.damaged).map((other) => [other.id, `With ${other.id}: ${reasons[other.reason].toLowerCase()}`]);
  compare('');
  ask({
    title: `Changes since ${id}`,
    body: () => [
      choices.length > 0 && select('Compare', to, [['', 'With the data as it is now'], ...choices], compare),
      box('Changes', changes(diff)),
      diff.data && h('p.muted', diffSummary(diff.data)),
    ],
    closed: () => shown.abort(),
  });
}

function changes({ data, error }) {
  if (error) return h('p.error', advice(error));
  if (!data) return h('p.muted', 'Comparing…');
  if (!data.changes.length) return h('p.muted', 'Nothing has changed.');
  return h('ul', data.changes.map((change) =>
    h('li', state(actions[change.action]), h('code', change.path.replaceAll('\n', '\\n').replaceAll('\t', '\\t')), h('span.muted', sizes(change)))));
}

function sizes({ kind, action, old_size: old, new_size: now }) {
  if (kind !== 'file') return kind;
  if (action === 'modified' && old !== now) return `${bytes(old)} → ${bytes(now)}`;
  return bytes(action === 'removed' ? old : now);
}

const diffSummary = ({ added, removed, modified, changes: listed, not_compared: left }) =>
  joined(
    `${added} added, ${removed} removed, ${modified} modified`,
    added + removed + modified > listed.length && `the first ${listed.length} are listed`,
    left && `not compared, since only one side has it: ${left.join(', ')}`);

function proposeRestore(name, { id, created_at: taken, group }) {
  const route = path`agents/${name}/checkpoints/${id}/restore`;
  const shown = new AbortController();
  let progress;
  const planned = fetched(() => dryRun(route, {}, shown.signal, (op) => (progress = op.progress)));
  function plan() {
    const op = planned.data;
    if (planned.error || op?.error) return h('p.error', advice(planned.error ?? cause(op)));
    if (op?.state !== 'succeeded') return h('p.muted', progress || 'Comparing…');
    return rowsOf(op).map(({ agent, restored, notes = [] }) =>
      h('div', restored && h('strong', `Files${group ? ` of ${agent}` : ''}: ${rewindWords(restored)}`), [...(restored?.notes ?? []), ...notes].map((note) => h('p', advice(note)))));
  }
  ask({
    title: `Restore the data of ${name}${group ? ' and its group' : ''}?`,
    body: () => [
      h('p', group
        ? `${group.join(', ')} are stopped, and the data of all is rewound to ${date(taken)}. They keep their images and specs.`
        : `Its data is rewound to ${date(taken)}, in a new container with the same image and spec.`),
      box('What will be rewound', plan()),
      h('p', 'The present data is kept as a checkpoint, and comes back if the agent does not come up. If it is busy, drover waits for its task to end.'),
      forceOption(),
    ],
    ready: () => planned.data?.state === 'succeeded',
    confirm: () => 'Restore data',
    danger: true,
    action: async (fields) => open(await post(route, { force: 'force' in fields })),
    closed: () => shown.abort(),
  });
}
