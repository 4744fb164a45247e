// Every operation, newest first.
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { capital } from '../lib/format.js';
import { kindName } from '../lib/words.js';
import { listing } from '../ui/listing.js';
import { operationList } from '../ui/operations.js';
import { empty, heading, select } from '../ui/parts.js';

const kinds = ['fleet_restart', 'apply', 'halt', 'resume', 'start', 'stop', 'restart', 'rollback', 'probation', 'checkpoint', 'checkpoint_restore', 'heal', 'rollover', 'message', 'put', 'delete'];
const states = ['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled'];

export function runsView({ signal, query }) {
  const list = listing(signal, 'operations', query, { on: 'operations' });
  const nothing = () =>
    list.filtered
      ? empty('No operation matches', 'Widen the filters, or list them all:', 'drover ops')
      : empty('Nothing has run yet', 'Every change is an operation. Begin with a Compose file:', 'drover apply');
  const render = () => [
    heading('Runs', 'Fleet runs and every other operation, newest first.'),
    h('div.toolbar.filters',
      select('Kind', query.kind, [['', 'Any kind'], ...kinds.map((kind) => [kind, kindName(kind)])], list.filter('kind')),
      select('State', query.state, [['', 'Any state'], ...states.map((state) => [state, capital(state)])], list.filter('state')),
      select('Agent', query.agent, [['', 'Any agent'], ...fleet.agents.map(({ name }) => [name, name])], list.filter('agent'))),
    h('section.card', list.page((items) => operationList(items), nothing(), ['Newest', 'Older'])),
  ];
  return { title: 'Runs', render };
}
