// A fleet restart or upgrade: first its plan, from a dry run, and only then the confirmation.
import { explain, post } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { joined, plural } from '../lib/format.js';
import { cause, isFinal, outcomeLook, reasonWords, versionWords } from '../lib/words.js';
import { open, operatorButton } from './actions.js';
import { ask } from './dialog.js';
import { advice, checkbox, select, state } from './parts.js';

const steps = { recreated: 'Replace', restarted: 'Restart', started: 'Start', created: 'Create', unchanged: 'Leave', skipped: 'Skip', failed: 'Will fail' };
const changes = (row) => !['unchanged', 'skipped', 'failed'].includes(row.outcome);

// runBlocked says why no run can begin now, if none can.
export const runBlocked = () => (fleet.status.halted && 'The fleet is halted') || (fleet.run && 'A run is under way');

export function planButton(label, { upgrade, kind }) {
  return operatorButton(label, () => propose(upgrade), { glyph: upgrade ? 'up' : 'restart', kind, off: runBlocked() });
}

function propose(upgrade) {
  const request = { only_drifted: upgrade };
  let plan; // of the newest request: { rows } or { error }, and neither while it is being made

  async function makePlan() {
    const mine = (plan = {});
    try {
      const op = await post('fleet/restart?wait=60s', { ...request, dry_run: true });
      if (!isFinal(op)) mine.error = 'The plan took more than a minute. Check the engine, then try again.';
      else if (op.error && !op.result.agents?.length) mine.error = cause(op);
      else mine.rows = op.result.agents ?? [];
    } catch (error) {
      mine.error = explain(error);
    }
    redraw();
  }

  const set = (name) => (value) => {
    request[name] = value;
    if (name !== 'keep_going') makePlan();
  };
  const option = (name, label) => checkbox(label, request[name], set(name));
  const projects = fleet.projects.map(([name]) => [name, name]);
  const count = () => plan.rows?.filter(changes).length ?? 0;
  const verb = upgrade ? 'Upgrade' : 'Restart';

  makePlan();
  ask({
    title: upgrade ? 'Upgrade the fleet' : 'Restart the fleet',
    body: () => [
      h('p', upgrade ? 'Agents whose image or spec has changed are replaced.' : 'Agents restart a few at a time, and those whose image or spec has changed are replaced.',
        ' Idle agents go first. If a new container fails, the old one comes back.'),
      projects.length > 1 && select('Project', request.project, [['', 'All projects'], ...projects], set('project')),
      h('div.plan', { tabindex: 0, role: 'group', 'aria-label': 'Plan' }, planRows(plan, request)),
      h('div.options',
        option('pull', 'Pull images first'),
        option('keep_going', 'Keep going after a failure'),
        option('retry', 'Try rejected revisions again'),
        option('force', 'Do not wait for busy agents')),
    ],
    // A dry run pulls nothing, so a pull may find work that the plan cannot show.
    ready: () => count() > 0 || Boolean(plan.rows && request.pull),
    confirm: () => (request.pull ? `Pull and ${verb.toLowerCase()}` : count() ? `${verb} ${plural(count(), 'agent')}` : verb),
    action: async () => open(await post('fleet/restart', request)),
  });
}

function planRows({ rows, error }, request) {
  if (error) return h('p.error', advice(error));
  if (!rows) return h('p.muted', 'Making the plan…');
  if (!rows.length) return h('p.muted', request.pull ? 'No image or spec has changed yet. The pull may bring newer images.' : 'Nothing to do: no agent needs this.');
  return h('ul', rows.map((row) => {
    const [tone, glyph, label] = changes(row) ? ['info', row.outcome === 'recreated' ? 'up' : 'restart', row.outcome] : outcomeLook(row);
    const detail = joined(reasonWords(row.reason), row.group && `group ${row.group}`, versionWords(row), row.changed?.join(', '), row.error?.message, ...(row.notes ?? []));
    return h('li', { key: row.agent }, state([tone, glyph, steps[row.outcome] ?? label]), h('strong', row.agent), h('span.muted', advice(detail)));
  }));
}
