// What an operator can do, as buttons. Each is nothing at all to a role that may not use it.
import { path, post, remove } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { runURL } from '../lib/routes.js';
import { may } from '../lib/session.js';
import { isFinal, isUp, opLabel } from '../lib/words.js';
import { ask } from './dialog.js';
import { button } from './parts.js';
import { attempt, tell, track } from './toasts.js';

export const operatorButton = (...settings) => may('operator') && button(...settings);

// open shows the page of an operation that has just been started.
export const open = (op) => (location.hash = runURL(op.id));

const act = async (agent, verb, body) => track(await post(path`agents/${agent.name}/${verb}`, body));

const option = (name, label) => h('label.checkbox', h('input', { type: 'checkbox', name }), label);
export const forceOption = () => option('force', 'Do not wait: cut the task off');

const verbs = {
  start: { label: 'Start', glyph: 'play' },
  stop: { label: 'Stop', glyph: 'stop', effect: 'It stays stopped until someone starts it.' },
  restart: { label: 'Restart', glyph: 'restart', effect: 'If its image or spec has changed, its container is replaced.' },
};

function confirmChange(agent, verb) {
  const { label, effect } = verbs[verb];
  ask({
    title: `${label} ${agent.name}?`,
    body: () => [
      h('p', effect),
      h('p', agent.busy ? 'It is busy now, so drover waits for its task to end.' : 'If it is busy, drover waits for its task to end.'),
      forceOption(),
    ],
    confirm: () => label,
    action: (fields) => act(agent, verb, { force: 'force' in fields }),
  });
}

// A start, and the restart of an idle agent, lose nothing and so ask nothing.
export function changeButton(agent, verb, style) {
  const { label, glyph } = verbs[verb];
  const atOnce = verb === 'start' || (verb === 'restart' && !agent.busy);
  const action = atOnce ? attempt(() => act(agent, verb)) : () => confirmChange(agent, verb);
  return operatorButton(label, action, { glyph, name: `${label} ${agent.name}`, ...style });
}

// An agent that drover keeps trying to heal can be stopped too, although it is down.
export function powerButtons(agent, style) {
  const wanted = isUp(agent) || (agent.desired === 'running' && agent.state !== 'completed' && !fleet.status.halted);
  return [wanted && changeButton(agent, 'restart', style), changeButton(agent, wanted ? 'stop' : 'start', style)];
}

export function restartNowButton(agent) {
  const question = {
    title: `Restart ${agent.name} now?`,
    body: () => h('p', 'drover does not wait for it, so whatever it is working on is cut off.'),
    confirm: () => 'Cut off and restart',
    danger: true,
    action: () => act(agent, 'restart', { force: true }),
  };
  return operatorButton('Restart now', () => ask(question), { glyph: 'restart', kind: 'risky' });
}

export function retryButton(agent) {
  const question = {
    title: `Try the rejected revision on ${agent.name} again?`,
    body: () => h('p', 'That image or spec failed to come up, or was rolled back. If it fails again, the current container comes back.'),
    confirm: () => 'Try again',
    action: () => act(agent, 'restart', { retry: true }),
  };
  return operatorButton('Try again', () => ask(question), { glyph: 'restart' });
}

export function rolloverButton(agent) {
  const question = {
    title: `Roll ${agent.name} over?`,
    body: () => [
      h('p', 'The agent is asked to write notes on its work (the handover) and confirm. Its context is then reset, and it carries on from those notes.'),
      h('label.field', 'Reason (optional)', h('input', { name: 'reason', autocomplete: 'off' })),
    ],
    confirm: () => 'Open rollover',
    action: async (fields) => open(await post(path`agents/${agent.name}/rollovers`, fields)),
  };
  return operatorButton('Roll over', () => ask(question), { glyph: 'roll' });
}

export function checkpointButton(agent) {
  const question = {
    title: `Take a checkpoint of ${agent.name}?`,
    body: () => [
      h('p', 'It is not restarted, only paused for a moment. The checkpoint stays until someone removes it.'),
      h('label.field', 'Note (optional)', h('input', { name: 'note', autocomplete: 'off' })),
    ],
    confirm: () => 'Save data',
    action: (fields) => act(agent, 'checkpoints', fields),
  };
  return operatorButton('Take a checkpoint', () => ask(question), { glyph: 'down' });
}

export function acceptDataButton(agent) {
  const question = {
    title: `Start ${agent.name} on its data as it is?`,
    body: () => h('p', 'Its data is half restored: some files are old and some are new. drover stops trying to finish the restore. The checkpoints stay.'),
    confirm: () => 'Accept and start',
    danger: true,
    action: () => act(agent, 'start', { accept_data: true }),
  };
  return operatorButton('Accept the data', () => ask(question), { glyph: 'play', kind: 'risky' });
}

export function approveButton(id) {
  const approve = attempt(async () => track(await post(path`operations/${id}/approve`)));
  return operatorButton('Approve', approve, { glyph: 'check', kind: 'primary' });
}

export function confirmButton(op) {
  const confirm = attempt(() => post(path`operations/${op.id}/confirm`));
  return operatorButton('Confirm for the agent', confirm);
}

// A rollover that has been confirmed and a halt run to their end.
export function cancelButton(op) {
  const begun = op.kind === 'rollover' && op.state !== 'pending';
  if (isFinal(op) || op.kind === 'halt' || begun) return null;
  const cancel = attempt(async () => {
    await post(path`operations/${op.id}/cancel`);
    tell(`Asked to cancel: ${opLabel(op)}`);
  });
  return operatorButton('Cancel', cancel, { name: `Cancel ${opLabel(op).replace(/^./, (first) => first.toLowerCase())}` });
}

// dismissButton clears an alert, or acknowledges a rollback.
export const dismissButton = (agent) => operatorButton('Dismiss', attempt(() => remove(path`agents/${agent.name}/alert`)));

export function haltButton() {
  const question = {
    title: 'Halt the fleet?',
    body: () => [
      h('p', 'This is the emergency stop. It cancels every operation and stops all agents at once, busy or not. Each has 10 seconds to exit.'),
      h('p', 'They stay down until you resume. Agents with ', h('code', 'halt: false'), ' keep running.'),
    ],
    confirm: () => 'Halt now',
    danger: true,
    action: async () => track(await post('fleet/halt')),
  };
  return operatorButton('Halt', () => ask(question), { glyph: 'halt', kind: 'risky' });
}

export const resumeButton = () =>
  operatorButton('Resume', attempt(async () => track(await post('fleet/resume'))), { glyph: 'play', kind: 'primary' });
