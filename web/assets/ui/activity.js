// What an agent is doing beside its state: its work, who waits for it, and its drift.
import { h } from '../lib/dom.js';
import { capital, date, since, until } from '../lib/format.js';
import { runURL } from '../lib/routes.js';
import { reasonWords, waiterWords } from '../lib/words.js';
import { tag } from './parts.js';

function driftTag({ drift, rejected }) {
  if (rejected) return tag(['warn', 'ban', `${capital(reasonWords(drift))} rejected`], 'It failed to come up or was rolled back, so upgrades skip it');
  return tag(['accent', 'up', capital(reasonWords(drift))], 'Its image or spec has changed, so a restart or an upgrade replaces its container');
}

export const activityTags = (agent) => [
  agent.busy && tag(['info', 'pulse', agent.busy_since ? `Busy ${since(agent.busy_since)}` : 'Busy'], agent.busy_with?.join(', ')),
  agent.probation_until && tag(['info', 'clock', `Probation, ${until(agent.probation_until)} left`], 'Crashes or failed health checks in this time roll it back'),
  agent.gateway && tag(['quiet', 'roll', 'Model gateway'], 'The agents of its project reach their models through it'),
  agent.paused && tag(['warn', 'pause', 'Paused'], 'Someone ran docker pause. drover does not repair it until docker unpause'),
  agent.drift && driftTag(agent),
  agent.pinned && tag(['quiet', 'pin', 'Pinned'], 'Fleet restarts and upgrades skip it'),
];

export const waiters = (agent) =>
  agent.waiting?.map((waiter) =>
    h('a.waiter', { key: waiter.operation, href: runURL(waiter.operation), title: `Until ${date(waiter.until)}` }, waiterWords(waiter)));
