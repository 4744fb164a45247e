// The API's codes in plain words. A look is [tone, icon, label], so colour never speaks alone.
import { fleet } from './fleet.js';
import { capital, joined, plural, since, spaced, until } from './format.js';

const states = {
  running: ['ok', 'dot', 'Running'],
  starting: ['info', 'spinner', 'Starting'],
  unhealthy: ['warn', 'warning', 'Unhealthy'],
  stopped: ['quiet', 'stop', 'Stopped'],
  completed: ['quiet', 'check', 'Completed'],
  failed: ['bad', 'cross', 'Failed'],
  crash_loop: ['bad', 'restart', 'Crash loop'],
};
export const stateLook = (agent) => states[agent.state] ?? ['quiet', 'question', 'Unknown'];

export const isUp = (agent) => ['running', 'starting', 'unhealthy'].includes(agent.state);

export function stateDetail(agent) {
  const exit = agent.last_exit;
  if (isUp(agent)) {
    if (agent.lacks) return `without its ${agent.lacks.join(', ')}`;
    return joined(agent.started_at && `up ${since(agent.started_at)}`, agent.restarts > 0 && plural(agent.restarts, 'restart'));
  }
  if (!exit) return '';
  const broken = agent.state === 'failed' || agent.state === 'crash_loop';
  if (broken && exit.oom) return 'out of memory';
  return joined(broken && `exit ${exit.code}`, `${since(exit.at)} ago`);
}

// imageWords puts what the container was made from first, where the spec names something else.
export const imageWords = (agent) => (agent.container_image ? `${agent.container_image} (spec: ${agent.image})` : agent.image);

const kinds = { put: 'Update', delete: 'Remove', fleet_restart: 'Fleet restart', checkpoint_restore: 'Restore', probation: 'Probation rollback' };
export const kindName = (kind) => kinds[kind] ?? capital(kind);
export const opName = (op) => (op.result.upgrade ? 'Upgrade' : kindName(op.kind));
const several = ({ kind, result }) => ['start', 'stop', 'restart', 'rollback'].includes(kind) && result.total > 0 && `of ${plural(result.total, 'agent')}`;
export const opLabel = (op) => [opName(op), isPlan(op) && '(plan)', op.agent || several(op)].filter(Boolean).join(' ');

export const versionWords = ({ from, to }) => (from && to && from !== to ? `${from} → ${to}` : (to ?? ''));

// A listing has only the first few rows of a run.
const namedRows = (result) => result.brief?.agents ?? result.agents ?? [];
export const undoneRows = ({ agent, result }) => [{ ...result, agent }, ...namedRows(result), ...(result.mates ?? [])].filter((row) => row.undone_by);

// opTitle names an operation by what it changed, or tried to: "Upgrade scout: 1.4.2 → 1.4.3".
export function opTitle(op) {
  const moved = (change) => change.from && change.to && change.from !== change.to;
  if (moved(op.result)) return `${opLabel(op)}: ${versionWords(op.result)}`;
  const [first, ...others] = (isFinal(op) ? namedRows(op.result) : (op.result.agents ?? [])).filter(moved);
  if (!first) return opLabel(op);
  const [title, more] = [`${opLabel(op)} · ${first.agent}: ${versionWords(first)}`, others.length + (op.result.brief?.more ?? 0)];
  return more ? `${title}, and ${more} more` : title;
}

const endings = { current: 'in use', failed_gate: 'failed its gate', failed_probation: 'failed its probation' };
export const endingWords = (ending) => endings[ending] ?? spaced(ending);

export function waiterWords(waiter) {
  const op = fleet.unfinished.find(({ id }) => id === waiter.operation);
  return `${op ? opName(op) : kindName(waiter.kind)} waits up to ${until(waiter.until)}`;
}

export const isFinal = (op) => ['succeeded', 'failed', 'cancelled'].includes(op.state);
export const isPlan = ({ result }) => Boolean(result.dry_run) || [result, ...(result.mates ?? [])].some((row) => row.outcome === 'planned' || row.restored?.dry_run);
export const isRun = (op) => op.result.total !== undefined;
export const awaitsApproval = (op) => op.state === 'pending' && op.result.needs_approval && !op.result.approved_by;

// opLook calls an operation a success only if the server does.
export function opLook(op) {
  const { result } = op;
  if (op.state === 'pending') return awaitsApproval(op) ? ['warn', 'hand', 'Needs approval'] : ['info', 'clock', 'Pending'];
  if (op.state === 'queued') return ['info', 'clock', 'Queued'];
  if (op.state === 'running') return ['info', 'spinner', 'Running'];
  if (op.state === 'succeeded' && undoneRows(op).length) return ['warn', 'undo', tally(result).changed > undoneRows(op).length ? 'Partly undone' : 'Undone'];
  if (op.state === 'succeeded' && op.kind === 'probation' && result.outcome !== 'unchanged') return ['warn', 'undo', 'Rolled back'];
  if (op.state === 'succeeded') return isPlan(op) ? ['quiet', 'runs', 'Planned'] : ['ok', 'check', 'Succeeded'];
  if (op.state === 'cancelled') return ['warn', 'ban', 'Cancelled'];
  const onlyRolledBack = result.failures > 0 && !tally(result).changed && namedRows(result)[0]?.outcome === 'rolled_back' && !namedRows(result).some((row) => row.outcome === 'failed');
  if (onlyRolledBack && (result.stopped_early ?? 'agent_failed') === 'agent_failed') return outcomeLook(namedRows(result)[0]);
  if (result.stopped_early && (result.stopped_early !== 'agent_failed' || result.processed < result.total)) return ['bad', 'warning', 'Stopped early'];
  if (tally(result).changed > 0 || (result.skipped > 0 && !result.failures)) return ['warn', 'warning', 'Partly done'];
  return result.outcome === 'skipped' || result.outcome === 'rolled_back' ? outcomeLook(result) : ['bad', 'cross', 'Failed'];
}

// These skips leave work undone. The others were never meant to be touched.
export const leftUndone = (change) => change.outcome === 'skipped' && ['busy', 'held', 'rejected'].includes(change.reason);

// The API reports a change of settings alone as unchanged, and a removal that keeps the container as removed.
const onlySettings = (change) => change.outcome === 'unchanged' && change.changed?.length > 0;
const onlyForgotten = (change) => change.outcome === 'removed' && change.notes?.some((note) => note.startsWith('drover only forgets it'));
export const outcomeWords = (change) =>
  onlySettings(change) ? 'Settings updated' : onlyForgotten(change) ? 'Forgotten' : change.outcome && capital(spaced(change.outcome));

// The API counts an agent that needed no change as a success. Only a run's rows, or a listing's brief, tell them apart.
export function tally({ agents, brief, successes, skipped }) {
  const those = (test) => agents?.filter(test).length ?? 0;
  const unchanged = brief?.unchanged ?? those((row) => row.outcome === 'unchanged' && !onlySettings(row));
  const restarted = brief?.only_restarted ?? those((row) => row.outcome === 'restarted' && row.reason === 'group');
  const changed = brief?.changed ?? (agents?.length ? those((row) => !['skipped', 'failed', 'rolled_back'].includes(row.outcome)) - unchanged - restarted : successes);
  return { changed, unchanged, restarted, skipped: successes + skipped - changed - unchanged - restarted };
}

export const rewindWords = ({ added, removed, modified }) => `${added} brought back, ${removed} deleted, ${modified} rewritten`;

export function outcomeLook(change) {
  const label = outcomeWords(change);
  if (change.undone_by) return ['warn', 'undo', 'Undone'];
  if (onlySettings(change)) return ['ok', 'check', label];
  if (change.outcome === 'restarted' && change.reason === 'group') return ['quiet', 'restart', label];
  if (change.outcome === 'failed') return ['bad', 'cross', label];
  if (change.outcome === 'rolled_back' && ['failed', 'unhealthy'].includes(change.state)) return ['bad', 'cross', change.state === 'failed' ? 'Left down' : 'Left failing'];
  if (change.outcome === 'rolled_back' && change.reason !== 'rollback') return ['bad', 'undo', label];
  if (leftUndone(change)) return ['warn', 'warning', label];
  if (['skipped', 'unchanged', 'planned'].includes(change.outcome)) return ['quiet', 'dash', label];
  return ['ok', 'check', label];
}

const reasons = {
  image_drift: 'new image',
  config_drift: 'changed spec',
  release: 'new release',
  rotated: 'new gateway URLs',
  lost_network: 'had lost its network or ports',
  job_tries: 'limit on a job’s restarts',
  missing: 'no container',
  down: 'was down',
  unhealthy: 'was unhealthy',
  max_busy: 'was busy for too long',
  max_memory: 'used too much memory',
  probe_failed: 'its probe failed',
  leftovers: 'an interrupted replacement',
  takeover: 'taken over',
  rollback: 'earlier revision',
  restore: 'data restored',
  group: 'with its group',
  paused: 'paused by a person',
  busy: 'busy',
  stopped: 'stopped on purpose',
  completed: 'a finished job',
  rejected: 'its new revision is rejected',
  held: 'held for maintenance',
  dependency: 'because of an agent that it depends on',
  major_version: 'the schedule takes no database across a major version',
  superseded: 'a later request decided otherwise',
};
export const reasonWords = (reason) => reason && (reasons[reason] ?? spaced(reason));

export function countWords(counts, final = true) {
  const left = counts.total - counts.processed;
  if (counts.total === 0) return final && !counts.stopped_early ? 'Nothing to do' : '';
  if (counts.dry_run) return `a plan for ${plural(counts.total, 'agent')}`;
  const { changed, unchanged, restarted, skipped } = tally(counts);
  const unsure = !counts.agents?.length && !counts.brief && counts.successes > counts.recreated; // the audit log has only counts
  const parts = [
    changed > 0 && `${changed} ${unsure ? 'changed or already as asked' : 'succeeded'}`,
    unchanged > 0 && `${unchanged} unchanged`,
    restarted > 0 && `${restarted} only restarted with its group`,
    counts.failures > 0 && `${counts.failures} failed`,
    skipped > 0 && `${skipped} skipped`,
    final && left > 0 && `${left} not reached`,
  ];
  return joined(`${counts.processed} of ${counts.total} processed`, parts.filter(Boolean).join(', '));
}

const stops = {
  lease_lost_foreign: 'Someone else took the fleet lease, so no more agents were begun. Finished restarts are not undone.',
  agent_failed: 'An agent failed, so no more were begun.',
  cancelled: 'It was cancelled. Agents that it had begun were finished or rolled back.',
  error: 'An error ended the run.',
};

// cause says why an operation did not succeed.
export const cause = (op) => (op.result.mates?.find((row) => row.agent === op.result.culprit) ?? op).error?.message ?? stops[op.result.stopped_early] ?? '';

// progress is what an unfinished operation does, or whom it waits for.
function progress(op) {
  const [first, ...others] = fleet.agents.filter((agent) => agent.busy_since && agent.waiting?.some((waiter) => waiter.operation === op.id));
  if (!first) return op.progress ?? '';
  return `waiting for ${first.name}, busy ${since(first.busy_since)}${others.length ? `, and ${others.length} more` : ''}`;
}

// summary is one line on where an operation stands.
export function summary(op) {
  const { result } = op;
  const undone = undoneRows(op).map((row) => row.agent).join(', ');
  if (undone) return `${undone}: rolled back afterwards`;
  const account = result.account ?? (isFinal(op) && result.brief?.agents?.[0]?.account);
  if (account) return isRun(op) && result.total > 1 ? `${account.state} ${countWords(result)}` : account.state;
  if (isRun(op)) return joined(countWords(result, isFinal(op)), !isFinal(op) && progress(op));
  if (op.state === 'pending' && result.expires_at) {
    return joined(result.why, !awaitsApproval(op) && 'waiting for its handover', `expires in ${until(result.expires_at)}`);
  }
  if (!isFinal(op)) return progress(op);
  return cause(op) || joined(outcomeWords(result), reasonWords(result.reason), result.why);
}

// The server words its advice for the command line. A whole command stays, since no button is in every view or for
// every role. A flag alone is put into words.
const flagAdvice = [
  [/, or use --force/, ', or choose not to wait for its task'],
  [/--force would cut/, 'not waiting would cut'],
  [/(again|on the others) with --retry/, '$1 with `drover upgrade --retry`'],
  [/ and apply with --takeover/, ' and apply as a takeover'],
  [/with --prune /, 'in an apply that prunes, '],
  [/; send it with --detach/, ''],
  [/; `drover apply --dry-run` says/, '; a dry run of its apply says'],
];
export const withoutFlags = (text) => flagAdvice.reduce((result, [flag, words]) => result.replace(flag, words), text);
