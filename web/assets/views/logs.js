// The output of a project's agents, merged by time.
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { plural } from '../lib/format.js';
import { may } from '../lib/session.js';
import { projectLogsPanel } from '../ui/logs.js';
import { empty, heading } from '../ui/parts.js';

export function logsView({ signal, id }) {
  const agents = () => fleet.agents.filter((agent) => agent.project === id);
  let panel;
  function render() {
    if (!may('operator')) return h('div.card', empty('Only operators and admins read logs', 'An agent’s output may hold secrets.'));
    if (!agents().length) return h('div.card', empty(`No project is named ${id}`, h('a', { href: '#/' }, 'Go to the fleet')));
    panel ??= projectLogsPanel(signal, id, agents);
    return [heading(id, `The output of ${plural(agents().length, 'agent')}, merged by time.`), panel()];
  }
  return { title: `Logs of ${id}`, render };
}
