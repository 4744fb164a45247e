// Starts the page, and shows the view that the address names. A view is a function of
// { signal, id, query } that returns { title, render }; signal aborts when the user leaves it.
import { explain } from './lib/api.js';
import { h, mount, redraw } from './lib/dom.js';
import { fleet, watchFleet } from './lib/fleet.js';
import { connect } from './lib/live.js';
import { here } from './lib/routes.js';
import { checkSession, session, signIn } from './lib/session.js';
import { troubles } from './ui/attention.js';
import { closeDialog, dialog } from './ui/dialog.js';
import { empty, loading } from './ui/parts.js';
import { focusMain, shell } from './ui/shell.js';
import { clearToasts, toasts } from './ui/toasts.js';
import { agentView } from './views/agent.js';
import { auditView } from './views/audit.js';
import { fleetView } from './views/fleet.js';
import { locksView } from './views/locks.js';
import { logsView } from './views/logs.js';
import { releasesView } from './views/releases.js';
import { runView } from './views/run.js';
import { runsView } from './views/runs.js';
import { signInView } from './views/signin.js';
import { tokensView } from './views/tokens.js';

const views = new Map([
  ['', fleetView],
  ['agents/', agentView],
  ['logs/', logsView],
  ['releases', releasesView],
  ['runs', runsView],
  ['runs/', runView],
  ['locks', locksView],
  ['audit', auditView],
  ['tokens', tokensView],
]);
const missingView = () => ({ title: 'Not found', render: () => empty('There is no such page', h('a', { href: '#/' }, 'Go to the fleet')) });

let visit = new AbortController();
let signedIn = new AbortController();
let visits = 0;
let current;

function show(view) {
  visit.abort();
  visit = new AbortController();
  current = { key: ++visits, ...view({ signal: visit.signal, ...here() }) };
  closeDialog();
  scrollTo(0, 0);
  focusMain();
  redraw();
}

function route() {
  const { view, id } = here();
  show(session.caller ? (views.get(id ? `${view}/` : view) ?? missingView) : signInView(''));
}

session.onchange = () => {
  signedIn.abort();
  signedIn = new AbortController();
  clearToasts();
  if (session.caller) {
    watchFleet(signedIn.signal);
    connect(signedIn.signal);
  }
  route();
};

// enter uses the one-time link in the address, if there is one, and takes it out of the history.
async function enter() {
  const code = new URLSearchParams(location.hash.slice(1)).get('signin');
  let failure = '';
  const note = (error) => (failure ||= explain(error));
  if (code) {
    history.replaceState(null, '', '#/');
    await signIn({ code }).catch(note);
  }
  if (!session.caller) await checkSession().catch(note);
  if (!session.caller) show(signInView(failure));
  else if (code) route();
}

function render() {
  if (!session.caller) {
    document.title = 'Sign in · drover';
    return current.render();
  }
  const count = troubles().length;
  document.title = `${count ? `(${count}) ` : ''}${current.title} · drover`;
  return [shell(h('div.view', { key: current.key }, fleet.ready ? current.render() : loading(fleet)), count), dialog(), toasts()];
}

addEventListener('hashchange', () => (location.hash.startsWith('#signin=') ? enter() : route()));
addEventListener('keydown', (event) => {
  const box = document.querySelector('main input[type=search]');
  if (event.key !== '/' || !box || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  box.focus();
});
setInterval(() => document.hidden || redraw(), 1000); // ages and deadlines move on by themselves

await enter();
mount(document.getElementById('app'), render);
