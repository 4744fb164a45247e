// What protects an agent, as `drover doctor` tells it. A checkup starts workers, so it is read when
// the page opens, when the agent's spec or state changes, and when the user asks.
import { get, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { capital, spaced } from '../lib/format.js';
import { may } from '../lib/session.js';
import { advice, button, card, empty, fetched, state } from './parts.js';

const looks = {
  ok: ['ok', 'check', 'OK'],
  note: ['quiet', 'dash', 'Note'],
  gap: ['warn', 'warning', 'Gap'],
  risk: ['bad', 'cross', 'Risk'],
};

const finding = ({ topic, level, text }) =>
  h('li', state(looks[level] ?? ['warn', 'question', 'Not known']), h('strong', capital(spaced(topic))), h('div', h('p', advice(text))));

const block = (add) =>
  h('li', h('strong.add', 'To add'), h('div', h('p', 'Add this under the service, and merge any key that it has already:'), h('pre', add.join('\n'))));

export function doctorPanel(signal, name) {
  let checkup = {};
  let files;
  let basis;
  const check = () => (checkup = fetched(() => get(path`agents/${name}/doctor`, signal)));

  function content() {
    if (checkup.error) return empty('This could not be read', advice(checkup.error));
    if (!checkup.data) return h('p.loading.muted', 'Looking at it…');
    files = checkup.data.compose_files;
    return h('ul.findings', checkup.data.findings.map(finding), checkup.data.add && block(checkup.data.add));
  }

  // whole is the agent with its spec and settings.
  function render(whole) {
    const now = whole && JSON.stringify([whole.spec?.hash, whole.settings, whole.image_id, whole.desired, whole.state === 'starting']);
    if (now && now !== basis && (whole.state !== 'starting' || !basis)) {
      basis = now;
      check();
    }
    const again = may('operator') && button('Check again', check, { kind: 'ghost', glyph: 'restart', off: !checkup.data && !checkup.error });
    return card('Protection', [checkup.data?.findings.some((f) => f.level === 'risk') && state(['bad', 'cross', 'Data could be lost']), again], content());
  }
  return { render, files: () => files };
}
