// One agent: its output, its use of the host, its history, what protects it, and its spec.
import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { bytes, date, joined, shortID } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { may } from '../lib/session.js';
import { awaitsApproval, isUp, stateDetail, stateLook } from '../lib/words.js';
import { powerButtons, rolloverButton } from '../ui/actions.js';
import { activityTags, waiters } from '../ui/activity.js';
import { agentTrouble, approval } from '../ui/attention.js';
import { STATS_EVERY, chart, cpu, measured, memory } from '../ui/charts.js';
import { checkpointsPanel } from '../ui/checkpoints.js';
import { doctorPanel } from '../ui/doctor.js';
import { historyPanel } from '../ui/history.js';
import { logsPanel } from '../ui/logs.js';
import { messagesPanel } from '../ui/messages.js';
import { operationList } from '../ui/operations.js';
import { ago, card, empty, facts, heading, loading, notice, state } from '../ui/parts.js';
import { rollbackButton } from '../ui/rollback.js';
import { usagePanel } from '../ui/usage.js';

export function agentView({ signal, id }) {
  // As on the command line, a service's name will do where only one agent has it.
  function agent() {
    const sameService = fleet.agents.filter((other) => other.service === id);
    return fleet.agents.find((other) => other.name === id) ?? (sameService.length === 1 ? sameService[0] : undefined);
  }
  let draw;
  function render() {
    if (!agent()) return h('div.card', empty(`No agent is named ${id}`, 'It may have been removed. To list the agents:', 'drover ps'));
    draw ??= follow(signal, agent);
    return draw();
  }
  return { title: id, render };
}

function follow(signal, current) {
  const { name } = current();
  const whileItExists = (route) => () => current() && route;
  const whole = watch(signal, whileItExists(path`agents/${name}`), { on: 'agents' });
  const stats = watch(signal, whileItExists(path`agents/${name}/stats`), { every: () => STATS_EVERY });
  const revisions = watch(signal, whileItExists(path`agents/${name}/revisions`), { on: 'audit' });
  const history = historyPanel(signal, name, revisions);
  const spending = usagePanel(signal, current);
  const logs = may('operator') && logsPanel(signal, current);
  const messages = may('operator') && messagesPanel(signal, name);
  const checkpoints = checkpointsPanel(signal, current);
  const doctor = doctorPanel(signal, name);

  return () => {
    const agent = current();
    const unfinished = fleet.unfinished.filter((op) => op.agent === name && op.kind !== 'message');
    const underWay = unfinished.filter((op) => !awaitsApproval(op));
    const standing = h('span.standing', state(stateLook(agent)), stateDetail(agent), activityTags(agent), waiters(agent));
    return [
      heading(name, standing, powerButtons(agent), (agent.can_rollback || revisions.data?.items.length > 1) && rollbackButton(agent), agent.can_rollover && rolloverButton(agent)),
      h('div.notices', [...agentTrouble(agent), ...unfinished.filter(awaitsApproval).map(approval)].filter(Boolean).map(notice)),
      underWay.length > 0 && card('Under way', null, operationList(underWay, { named: false })),
      h('div.columns',
        h('div',
          logs && logs(),
          messages && agent.can_message && messages(),
          doctor.render(whole.data),
          checkpoints(whole.data?.spec),
          history()),
        h('div',
          spending(),
          h('section.card', { 'aria-label': 'CPU and memory' }, usage(agent, stats.data?.samples)),
          card('Container', null, container(agent)),
          whole.data && card('Settings', null, settings(whole.data, doctor.files())),
          card('Spec', null, whole.data?.spec ? spec(whole.data.spec) : loading(whole)))),
    ];
  };
}

function usage(agent, samples) {
  if (!isUp(agent)) return empty('Not running', 'CPU and memory are measured while it runs.');
  if (!samples?.length) return empty('Measuring…', 'CPU and memory are sampled only while someone looks.');
  if (!measured(samples)) return empty('Not measured', 'This engine reports no CPU or memory use. Its own figures:', 'docker stats');
  const limit = samples.at(-1).memory_limit_bytes;
  return [chart(cpu, samples, 'of one core'), chart(memory, samples, limit > 0 && `of ${bytes(limit)}`)];
}

const code = (text) => text && h('code', text);
const lines = (items, show = code) => items?.length > 0 && items.map((item) => h('p', show(item)));

// portLink links a published TCP port. One that is bound to loopback is out of reach of a browser elsewhere.
function portLink(text) {
  const [, address = '', port] = text.match(/^(?:([\d.]+|\[[\da-f:]+\]):)?(\d+):\d+\/tcp$/i) ?? [];
  const loopback = (host) => /^(localhost$|127\.|\[::1\]$)/.test(host);
  if (!port || (loopback(address) && !loopback(location.hostname))) return code(text);
  const host = ['', '0.0.0.0', '[::]'].includes(address) ? location.hostname : address;
  return h('a', { href: `${text.endsWith(':443/tcp') ? 'https' : 'http'}://${host}:${port}/`, target: '_blank', rel: 'noreferrer' }, code(text));
}

function container(agent) {
  const exit = agent.last_exit;
  return facts([
    ['Service', `${agent.project} / ${agent.service}`],
    ['Group', agent.group && `${agent.group}: ${fleet.agents.filter((other) => other.project === agent.project && other.group === agent.group).map((other) => other.name).join(', ')}`],
    ['Version', agent.version],
    ['Image in its file', code(agent.file_image)],
    ['Probation', agent.probation_until && `until ${date(agent.probation_until)}`],
    ['Should be', agent.state !== 'completed' && agent.desired],
    ['Busy with', agent.busy_with?.join(', ')],
    ['ID', code(shortID(agent.container_id))],
    ['Image', code(agent.container_image)],
    ['Image ID', code(shortID(agent.image_id))],
    ['Started', agent.started_at && date(agent.started_at)],
    ['Last exit', exit && [joined(`code ${exit.code}`, exit.oom && 'out of memory'), ', ', ago(exit.at)]],
  ]);
}

const settings = (agent, files) =>
  facts([
    ['Compose file', files && (lines(files) || 'none; it came through the API')],
    ['x-drover', lines(agent.settings) || 'nothing is set'],
  ]);

const spec = ({ image, ports, mounts, networks, limits, environment, hash }) => [
  facts([
    ['Image', code(image)],
    ['Ports', lines(ports, portLink)],
    ['Mounts', lines(mounts)],
    ['Networks', lines(networks)],
    ['Limits', lines(limits)],
    ['Environment', lines(environment)],
    ['Hash', code(shortID(hash))],
  ]),
  h('p.footnote', 'Other values are not shown, because they may be secrets.'),
];
