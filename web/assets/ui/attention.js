// What needs a person, worst first: each with its cause and the button that mends it.
import { Problem, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { since, until } from '../lib/format.js';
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

export function agentTrouble(agent) {
  if (!agent.attention || agent.attention.code === 'approval') return null; // approvals come from the rolls themselves
  const { code, message, operation } = agent.attention;
  const details = operation && linkButton('Details', runURL(operation));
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
    exited: ['warn', 'stop', 'has exited', [changeButton(agent, 'start'), dismissButton(agent)]],
    memory_limit: ['warn', 'warning', 'cannot be kept within its memory limit', null],
    message_failed: ['warn', 'cross', 'has failed on a message', [details, dismissButton(agent)]],
    rolled_back: ['warn', 'undo', 'was rolled back', [details, agent.rejected && retryButton(agent), dismissButton(agent)]],
    restore_failed: ['bad', 'warning', 'is kept down, with its data half restored', [details, acceptDataButton(agent)]],
    data_emptied: ['bad', 'warning', 'has lost its data', [here().view !== 'agents' && linkButton('Checkpoints', agentURL(agent.name)), checkpointButton(agent)]],
    checkpoint_failed: ['warn', 'warning', 'has missed a checkpoint', [details, checkpointButton(agent)]],
    name_taken: ['bad', 'ban', 'cannot start, because another container has its name', null],
    alert: ['warn', 'hand', 'asks for a person', dismissButton(agent)],
  }[code] ?? ['warn', 'warning', 'needs attention', details];
  const title = [agentLink(agent.name), ` ${words}`, h('span.age', ` ${since(agent.attention.since)} ago`)];
  const text = { alert: message, name_taken: NAME_TAKEN }[code] ?? advice(message);
  return { key: `agent ${agent.name}`, tone, glyph, title, text, actions, leads: modelTroubles.includes(code) };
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
  return {
    key: 'run', tone, glyph,
    title: [`${opName(op)}: ${verdict.toLowerCase()}`, h('span.age', ` ${since(op.finished_at)} ago`)],
    text: [countWords(op.result), op.result.total > 0 && h('br'), advice(cause(op))],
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
    ...fleet.agents.map(agentTrouble),
    partialRun(fleet.status.last_run),
    ...backupTroubles(fleet.status.backup),
    ...fleet.unfinished.filter(awaitsApproval).map(approval),
    ...(fleet.status.notify ?? []).filter((receiver) => !receiver.ok).map(deadReceiver),
  ].filter(Boolean);
  return [...serverTroubles(), ...others.sort((a, b) => Boolean(b.leads) - Boolean(a.leads) || (b.tone === 'bad') - (a.tone === 'bad'))];
}
