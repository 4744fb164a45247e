// The frame around every view: navigation, the connection's state, and who is signed in.
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { duration, inProject, joined } from '../lib/format.js';
import { connection } from '../lib/live.js';
import { agentURL, here } from '../lib/routes.js';
import { may, session, signOut } from '../lib/session.js';
import { stateLook } from '../lib/words.js';
import { serverTroubles } from './attention.js';
import { icon } from './icons.js';
import { button, notice, state } from './parts.js';
import { attempt } from './toasts.js';

const sections = [
  ['', 'fleet', 'Fleet', 'viewer'],
  ['releases', 'up', 'Releases', 'viewer'],
  ['runs', 'runs', 'Runs', 'viewer'],
  ['locks', 'locks', 'Locks', 'viewer'],
  ['audit', 'audit', 'Audit', 'viewer'],
  ['tokens', 'tokens', 'Tokens', 'admin'],
];

const root = document.documentElement;
root.dataset.theme = localStorage.getItem('theme') ?? 'system';

// The button leaves the system's theme, and the next press returns to it.
function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  root.dataset.theme = root.dataset.theme === other ? 'system' : other;
  localStorage.setItem('theme', root.dataset.theme);
}

export const brand = () => h('a.brand', { href: '#/' }, h('img', { src: 'assets/icon.svg', alt: '' }), 'drover');

export const focusMain = () => document.querySelector('main')?.focus({ preventScroll: true });

function navigation(view, troubleCount) {
  return h('nav.sections', { 'aria-label': 'Sections' }, sections.map(([name, glyph, label, role]) =>
    may(role) && h('a', { href: `#/${name}`, 'aria-current': name === view && 'page' },
      icon(glyph), label,
      name === '' && troubleCount > 0 && h('span.count', { title: 'Needs attention' }, troubleCount))));
}

function roster(current) {
  const link = (agent) => {
    const [tone, glyph, label] = agent.busy ? ['info', 'pulse', 'Busy'] : stateLook(agent);
    return h('a', { key: agent.name, href: agentURL(agent.name), title: `${agent.name}: ${label}`, 'aria-current': agent.name === current && 'page' },
      h('span.state', { class: tone }, icon(glyph)), h('span', inProject(agent.name, agent.project)));
  };
  return h('nav.roster', { 'aria-label': 'Agents' },
    fleet.projects.map(([project, agents]) => h('div', { key: project }, h('p', project), agents.map(link))));
}

function account() {
  const { name, role } = session.caller;
  const style = { kind: 'ghost', iconOnly: true };
  const versions = fleet.status && joined(`drover ${fleet.status.version}`, fleet.status.engine.version && `Docker ${fleet.status.engine.version}`);
  return h('div.account',
    h('div', { title: versions },
      state(connection.lostAt ? ['bad', 'ban', 'Offline'] : ['ok', 'dot', 'Live']),
      h('p.muted', name === role ? name : `${name} (${role})`)),
    button('Switch theme', switchTheme, { glyph: 'theme', ...style }),
    button('Sign out', attempt(signOut), { glyph: 'leave', ...style }));
}

function banner() {
  if (connection.lostAt) {
    const age = h('span', { 'aria-hidden': 'true' }, ` (${duration(Date.now() - connection.lostAt)})`);
    return h('p.bad', icon('ban'), h('span', h('strong', 'Lost the server'), age, '. What you see may be out of date. Trying again…'));
  }
  return fleet.outdated && h('p.info', icon('up'), 'drover has been updated.', button('Reload', () => location.reload()));
}

export function shell(content, troubleCount) {
  const { view, id } = here();
  return h('div.shell', { class: connection.lostAt && 'offline' },
    h('button.button.skip', { onclick: focusMain }, 'Skip to content'),
    h('aside', brand(), navigation(view, troubleCount), roster(view === 'agents' && id), account()),
    h('div.content',
      h('div.banner', { role: 'alert' }, banner()),
      h('main', { tabindex: -1 },
        view !== '' && fleet.ready && h('div.notices', serverTroubles().map(notice)), // the fleet lists them itself
        content)));
}
