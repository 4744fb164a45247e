// The first view: what needs attention, what has happened, what is under way, and every agent.
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { date, joined, plural, since, until } from '../lib/format.js';
import { byGroup } from '../lib/groups.js';
import { watch } from '../lib/live.js';
import { agentURL, logsURL, remember, runURL } from '../lib/routes.js';
import { may } from '../lib/session.js';
import { awaitsApproval, countWords, isFinal, imageWords, isUp, opLook, opName, reasonWords, stateDetail, stateLook } from '../lib/words.js';
import { haltButton, powerButtons } from '../ui/actions.js';
import { activityTags, waiters } from '../ui/activity.js';
import { troubles } from '../ui/attention.js';
import { STATS_EVERY, cpu, measured, memory, sparkline } from '../ui/charts.js';
import { operationList } from '../ui/operations.js';
import { ago, button, card, cell, empty, heading, notice, search, state, table } from '../ui/parts.js';
import { planButton } from '../ui/plan.js';
import { reportPanel } from '../ui/report.js';
import { usageCell } from '../ui/usage.js';

const FEW = 5; // of a list that could push the agents off the screen

export function fleetView({ signal, query }) {
  let sparks = new Map(); // drawn once for each reading, not for each tick of the clock
  let unmeasured = false; // the engine has answered, with nothing but zeros
  let allTroubles = false;
  const loaded = ({ items }) => {
    sparks = new Map(items.map(({ agent, samples }) => [agent, [sparkline(cpu, samples), sparkline(memory, samples)]]));
    const all = items.flatMap(({ samples }) => samples);
    if (all.length) unmeasured = !measured(all);
  };
  // Each reading costs the engine a call for each agent, so a large fleet is read less often.
  watch(signal, 'stats', { every: () => Math.max(STATS_EVERY, 50 * fleet.agents.length), loaded });
  const report = reportPanel(signal);

  function attention() {
    const all = troubles();
    const hidden = allTroubles ? 0 : all.length - FEW;
    return h('section.notices', { 'aria-label': 'Needs attention' },
      (hidden > 0 ? all.slice(0, FEW) : all).map(notice),
      hidden > 0 && button(`Show ${hidden} more`, () => (allTroubles = true)));
  }

  function row(agent, withUsage) {
    const [cpuSpark, memorySpark] = (isUp(agent) && sparks.get(agent.name)) || [];
    return h('tr', { key: agent.name, class: agent.group && 'member' },
      h('td.name', h('a', { href: agentURL(agent.name) }, agent.name), h('p.muted', { title: imageWords(agent) }, agent.container_image ?? agent.image),
        agent.container_image && h('p.muted', { title: agent.image }, `spec: ${agent.image}`)),
      h('td.condition', state(stateLook(agent)), h('p.muted', stateDetail(agent))),
      h('td.activity', activityTags(agent), waiters(agent)),
      !unmeasured && [cell('CPU', cpuSpark), cell('Memory', memorySpark)],
      withUsage && cell('Tokens', usageCell(agent)),
      h('td.controls', powerButtons(agent, { kind: 'ghost', iconOnly: true })));
  }

  function projects() {
    const shown = fleet.projects.map(([name, agents]) => [name, agents.filter(matcher(query.q))]).filter(([, agents]) => agents.length);
    if (!shown.length) return h('div.card', empty('No agent matches', 'The filter looks at names, projects, images and states, and knows “busy” and “drift”. To list them all:', 'drover ps'));
    const withUsage = fleet.agents.some((agent) => agent.usage);
    const columns = ['Agent', 'State', 'Activity', ...(unmeasured ? [] : ['CPU', 'Memory']), ...(withUsage ? [h('span.tokens-column', 'Tokens, 24 h')] : [])];
    return shown.map(([name, agents]) =>
      h('section.card', { key: name },
        h('header', h('h2', name), h('span.muted', plural(agents.length, 'agent')),
          may('operator') && h('div.actions', h('a', { href: logsURL(name), 'aria-label': `Logs of ${name}` }, 'Logs'))),
        table('agents', [...columns, h('span.unseen', 'Actions')], byGroup(agents).flatMap(([group, members]) => [
          group && h('tr.group', { key: `group ${group}` },
            h('td', { colspan: columns.length + 1 }, h('strong', `Group ${group}`), h('span.muted', ' · upgraded and rewound as one'))),
          ...members.map((agent) => row(agent, withUsage)),
        ]))));
  }

  function setFilter(text) {
    query.q = text;
    remember(query);
  }

  function render() {
    const some = fleet.agents.length > 0;
    const upgradable = fleet.agents.some((agent) => agent.drift && !agent.rejected && !agent.pinned);
    return [
      heading('Fleet', census(), some && [
        planButton('Upgrade', { upgrade: true, kind: upgradable ? 'primary' : '' }),
        planButton('Restart fleet', { upgrade: false }),
        !fleet.status.halted && haltButton(),
      ]),
      attention(),
      some && report(),
      underWay(),
      some
        ? [h('div.toolbar', search('Filter agents', query.q, setFilter), runs()), projects()]
        : h('div.card', empty('No agents yet', 'Each service of a Compose file becomes an agent. In the folder that holds yours:', 'drover apply')),
    ];
  }
  return { title: 'Fleet', render };
}

// An agent matches if it has every word of the filter.
function matcher(filter = '') {
  const words = filter.toLowerCase().split(/\s+/);
  return (agent) => {
    const drift = agent.drift && `drifted ${reasonWords(agent.drift)}`;
    const text = joined(agent.name, agent.project, agent.group, imageWords(agent), stateLook(agent)[2], agent.paused && 'paused', agent.busy && 'busy', agent.pinned && 'pinned', agent.gateway && 'gateway', drift).toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

function census() {
  const count = (word, test) => {
    const { length } = fleet.agents.filter(test);
    return length > 0 && `${length} ${word}`;
  };
  return joined(
    plural(fleet.agents.length, 'agent'),
    count('running', (agent) => agent.state === 'running'),
    count('busy', (agent) => agent.busy),
    count('drifted', (agent) => agent.drift));
}

// Messages are everyday traffic, and would make this list, and all below it, jump.
function underWay() {
  const operations = fleet.unfinished.filter((op) => op.kind !== 'message' && !awaitsApproval(op));
  operations.sort((a, b) => Boolean(a.agent) - Boolean(b.agent) || a.created_at.localeCompare(b.created_at));
  const more = operations.length > FEW && h('a', { href: '#/runs' }, `${operations.length - FEW} more`);
  return operations.length > 0 && card('Under way', more, operationList(operations.slice(0, FEW)));
}

function runs() {
  const { last_run: last, next_upgrade: next, upgrade_pull: pull, backup } = fleet.status;
  return h('div.runs',
    last && isFinal(last) && h('a', { href: runURL(last.id), title: countWords(last.result) },
      h('span.muted', `Last ${opName(last).toLowerCase()}`), state(opLook(last)),
      h('span.muted', `${last.result.successes} of ${last.result.total}, `, ago(last.finished_at))),
    pull && state(['info', 'spinner', `Scheduled upgrade: pulling ${pull.image} for ${since(pull.since)}`]),
    !pull && next && h('span.muted', { title: date(next) }, `Next upgrade in ${until(next)}`),
    h('span.muted', { title: backup.next ? `The next is at ${date(backup.next)}` : 'drover backup --data FILE takes one' },
      backup.last_whole ? ['Last backup ', ago(backup.last_whole)] : 'No backup with data'));
}
