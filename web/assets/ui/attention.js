// What needs a person, worst first: each with its cause and the button that mends it.
import { Problem, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { sentences, since, until } from '../lib/format.js';
import { agentURL, here, runURL } from '../lib/routes.js';
import { may } from '../lib/session.js';
import { awaitsApproval, cause, countWords, isFinal, opLook, opName } from '../lib/words.js';
import { acceptDataButton, approveButton, cancelButton, changeButton, checkpointButton, dismissButton, restartNowButton, resumeButton, retryButton } from './actions.js';
import { advice, button, linkButton } from './parts.js';
import { planButton } from './plan.js';
import { rollbackButton } from './rollback.js';
import { attempt, tell } from './toasts.js';

const agentLink = (name) => h('a', { href: agentURL(name) }, name);
const lasting = (time) => time && h('span.age', ` for ${since(time)}`);

const NAME_TAKEN = 'drover did not make that container, and leaves it alone. Remove or rename it, then start this agent.';
// These lead the page, since an agent that cannot reach its model looks healthy in every other way.
const modelTroubles = ['over_budget', 'model_refused', 'gateway_failed'];

// serverTroubles concern every view.
export function serverTroubles() {
  const { halted, engine, store } = fleet.status;
  return [
    halted && {
      key: 'halt', tone: 'bad', glyph: 'halt', title: 'The fleet is halted',
      text: 'Agents stay down until someone resumes.',
      actions: resumeButton(),
    },
    !engine.ok && {
      key: 'engine', tone: 'bad', glyph: 'warning', title: ['Docker is unreachable', lasting(engine.since)],
      text: [advice(engine.error), h('br'), 'drover connects again by itself, and repairs nothing until then.'],
    },
    !store.ok && {
      key: 'store', tone: 'bad', glyph: 'warning', title: ['The database cannot be written', lasting(store.since)],
      text: [advice(store.error), h('br'), 'Free some space on its disk. Start, stop and healing still work; new runs, specs and locks are refused.'],
    },
  ].filter(Boolean);
}

const allOf = (attention) => (attention ? [attention, ...(attention.others ?? [])] : []);

// agentTrouble lists all of an agent's attentions, but for approvals, which come from the rolls themselves.
export const agentTrouble = (agent) =>
  allOf(agent.attention).flatMap((one) => (one.code === 'approval' ? [] : trouble(agent, one)));

function trouble(agent, { code, message, operation, since: began }) {
  const details = operation && linkButton('Details', runURL(operation));
  // The server dismisses the most urgent of these, so only that one has the button.
  const dismiss = allOf(agent.attention).find((one) => ['alert', 'exited', 'rolled_back', 'message_failed'].includes(one.code))?.code === code && dismissButton(agent);
  const usage = here().view !== 'agents' && linkButton('Usage', agentURL(agent.name));
  const [tone, glyph, words, actions] = {
    crash_loop: ['bad', 'restart', 'keeps failing', [agent.can_rollback && rollbackButton(agent), changeButton(agent, 'restart'), changeButton(agent, 'stop')]],
    job_failed: ['bad', 'cross', 'has failed', [agent.can_rollback && rollbackButton(agent), changeButton(agent, 'start')]],
    stuck: ['bad', 'warning', 'is stuck', [details, operation && cancelButton({ id: operation, kind: 'message', agent: agent.name, state: 'running', result: {} }), restartNowButton(agent)]],
    still_drained: ['bad', 'pause', 'may still be refusing work', [details, changeButton(agent, 'restart')]],
    over_budget: ['bad', 'halt', 'is over its budget', usage],
    model_refused: ['bad', 'tokens', 'is refused by its model’s provider', usage],
    gateway_failed: ['bad', 'warning', 'fails as a model gateway', changeButton(agent, 'restart')],
    unknown_caller: ['warn', 'warning', 'refuses calls that come with an unknown URL', null],
    probe_failed: ['bad', 'cross', 'fails its probe', [agent.can_rollback && rollbackButton(agent), changeButton(agent, 'restart')]],
    exited: ['warn', 'stop', 'has exited', [changeButton(agent, 'start'), dismiss]],
    memory_limit: ['warn', 'warning', 'cannot be kept within its memory limit', null],
    message_failed: ['warn', 'cross', 'has failed on a message', [details, dismiss]],
    rolled_back: ['warn', 'undo', 'was rolled back', [details, agent.rejected && retryButton(agent), dismiss]],
    restore_failed: ['bad', 'warning', 'is kept down, with its data half restored', [details, acceptDataButton(agent)]],
    data_emptied: ['bad', 'warning', 'has lost its data', [here().view !== 'agents' && linkButton('Checkpoints', agentURL(agent.name)), checkpointButton(agent)]],
    checkpoint_failed: ['warn', 'warning', 'has missed a checkpoint', [details, checkpointButton(agent)]],
    name_taken: ['bad', 'ban', 'cannot start, because another container has its name', null],
    alert: ['warn', 'hand', 'asks for a person', dismiss],
  }[code] ?? ['warn', 'warning', 'needs attention', details];
  const told = { key: `agent ${agent.name} ${code}`, tone, glyph, actions, leads: modelTroubles.includes(code) };
  const title = (rest) => [agentLink(agent.name), rest, h('span.age', ` ${since(began)} ago`)];
  if (code === 'rolled_back' && message.startsWith(`${agent.name} `)) { // an account, whose first sentence is the state
    const [first, ...rest] = sentences(message);
    const text = rest.map((sentence) => [advice(sentence), h('br')]);
    return { ...told, tone: ['running', 'stopped', 'completed'].includes(agent.state) ? tone : 'bad', title: title(first.slice(agent.name.length)), text };
  }
  return { ...told, title: title(` ${words}`), text: { alert: message, name_taken: NAME_TAKEN }[code] ?? advice(message) };
}

export const approval = (op) => ({
  key: op.id, tone: 'warn', glyph: 'roll',
  title: [agentLink(op.agent), ' waits for approval to roll over', h('span.age', ` expires in ${until(op.result.expires_at)}`)],
  text: op.result.why || `Opened by ${op.actor}.`,
  actions: [cancelButton(op), approveButton(op.id)],
});

// A run that fell short stays here until the next one, or until this browser's user has seen it.
function partialRun(op) {
  if (!op || !isFinal(op) || op.state === 'succeeded' || fleet.run || localStorage.getItem('seen-run') === op.id) return null;
  const [tone, glyph, verdict] = opLook(op);
  const told = fleet.agents.flatMap(({ attention }) => allOf(attention)).some((one) => one.operation === op.id && one.code === 'rolled_back') && op.error?.code === 'gate_failed';
  if (told && op.result.brief?.agents?.every((row) => row.outcome === 'rolled_back')) return null; // one incident has one notice
  return {
    key: 'run', tone, glyph,
    title: [`${opName(op)}: ${verdict.toLowerCase()}`, h('span.age', ` ${since(op.finished_at)} ago`)],
    text: [countWords(op.result), !told && [op.result.total > 0 && h('br'), advice(cause(op))]],
    actions: [
      linkButton('Details', runURL(op.id)),
      op.kind === 'fleet_restart' && planButton('Run again', { upgrade: Boolean(op.result.upgrade) }),
      button('Hide', () => localStorage.setItem('seen-run', op.id), { glyph: 'cross', kind: 'ghost', iconOnly: true }),
    ],
  };
}

function deadReceiver(receiver) {
  const test = attempt(async () => {
    const { items } = await post('notify/test');
    const { ok, error } = items.find((item) => item.name === receiver.name);
    if (!ok) throw new Problem({ detail: error });
    tell('The test notification was delivered');
  });
  return {
    key: `receiver ${receiver.name}`, tone: 'warn', glyph: 'send', title: [`Notifications to receiver ${receiver.name} fail`, lasting(receiver.since)],
    text: advice(receiver.error),
    actions: may('admin') && button('Send a test', test),
  };
}

function backupTroubles({ error, restore }) {
  return [
    error && { key: 'backup', tone: 'warn', glyph: 'warning', title: 'The last scheduled backup failed', text: advice(error) },
    restore && { key: 'restore', tone: 'warn', glyph: 'warning', title: 'Not all of the backup is restored', text: restore.map((line) => [line, h('br')]) },
  ];
}

export function troubles() {
  if (!fleet.ready) return [];
  const others = [
    ...fleet.agents.flatMap(agentTrouble),
    partialRun(fleet.status.last_run),
    ...backupTroubles(fleet.status.backup),
    ...fleet.unfinished.filter(awaitsApproval).map(approval),
    ...(fleet.status.notify ?? []).filter((receiver) => !receiver.ok).map(deadReceiver),
  ].filter(Boolean);
  return [...serverTroubles(), ...others.sort((a, b) => Boolean(b.leads) - Boolean(a.leads) || (b.tone === 'bad') - (a.tone === 'bad'))];
}
