// What every view knows: the server's status, the agents and the unfinished operations.
import { withQuery } from './api.js';
import { setClock } from './format.js';
import { watch } from './live.js';

let resources = {};
let firstVersion;

export function watchFleet(signal) {
  const operations = (state) =>
    watch(signal, withQuery('operations', { state, limit: 200 }), { on: 'operations', background: state === 'pending' });
  const loaded = (status) => {
    setClock(status.time);
    firstVersion ??= status.version;
    if (resources.agents.data?.items.some((agent) => agent.usage)) resources.agents.reload(); // counts grow without an event
  };
  resources = {
    // A receiver's health and the next scheduled upgrade change without an event.
    status: watch(signal, 'status', { on: 'status', every: () => 15_000, background: true, loaded }),
    agents: watch(signal, 'agents', { on: 'agents', background: true }),
    unfinished: ['running', 'queued', 'pending'].map(operations),
  };
}

export const fleet = {
  get ready() {
    return Boolean(this.status && resources.agents.data);
  },
  get error() {
    return resources.status.error ?? resources.agents.error;
  },
  get status() {
    return resources.status?.data;
  },
  get agents() {
    return resources.agents.data?.items ?? [];
  },
  get projects() {
    return [...Map.groupBy(this.agents, (agent) => agent.project)].sort(([a], [b]) => a.localeCompare(b));
  },
  // An operation that moves on between two of the reads is in both listings, and counts once.
  get unfinished() {
    const all = resources.unfinished.flatMap((resource) => resource.data?.items ?? []);
    return [...new Map(all.map((op) => [op.id, op])).values()].filter((op) => !op.result.dry_run);
  },
  get run() {
    return this.unfinished.find((op) => op.kind === 'fleet_restart' || op.kind === 'apply');
  },
  // The server has been replaced by another version since this page was loaded.
  get outdated() {
    return Boolean(this.status) && this.status.version !== firstVersion;
  },
};
