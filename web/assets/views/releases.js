// What each agent's registry has that the agent does not. Registries limit how often they are asked,
// so this view reads when it opens and when the user asks, never by itself.
import { get, post, withQuery } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fleet } from '../lib/fleet.js';
import { capital, joined, now, until } from '../lib/format.js';
import { agentURL } from '../lib/routes.js';
import { may } from '../lib/session.js';
import { open, operatorButton } from '../ui/actions.js';
import { advice, ago, button, cell, empty, fetched, heading, state, table, tag } from '../ui/parts.js';
import { runBlocked } from '../ui/plan.js';
import { attempt } from '../ui/toasts.js';

const steps = { moved: 'New image', patch: 'Patch', minor: 'Minor', major: 'Major' };
const offers = (item) => Object.keys(steps).filter((step) => item[step]).map((step) => ({ step, ...item[step] }));
const waits = (release) => Date.parse(release.wait_until) > now();

export function releasesView({ signal }) {
  const read = (refresh) => fetched(() => get(withQuery('releases', { refresh }), signal));
  let list = read(false);

  function content() {
    if (list.error) return empty('This could not be read', advice(list.error));
    if (!list.data) return h('p.loading.muted', 'Asking the registries…');
    if (!list.data.items.length) return empty('No agents yet', 'Newer releases of their images appear here.');
    const items = list.data.items.toSorted((a, b) => Boolean(offers(b).length) - Boolean(offers(a).length));
    return table('releases', ['Agent', 'Runs', 'Available', 'Next step'], items.map(row));
  }
  const render = () => [
    heading('Releases', 'Newer images in each agent’s registry. Checking pulls nothing.',
      button('Check again', () => (list = read(true)), { glyph: 'restart', off: !list.data && !list.error })),
    h('section.card', content()),
  ];
  return { title: 'Releases', render };
}

const row = (item) =>
  h('tr', { key: item.agent },
    h('td.name', h('a', { href: agentURL(item.agent) }, item.agent), h('p.muted', item.image),
      /^https?:\/\//i.test(item.source) && h('p', h('a', { href: item.source, title: item.source, target: '_blank', rel: 'noreferrer' }, 'Source'))),
    cell('Runs', h('div', item.version, h('p.muted', joined(item.follow && `follows ${item.follow}`, item.file_image && `its file says ${item.file_image}`)))),
    cell('Available', h('div', available(item), (item.notes ?? []).map((note) => h('p.muted', advice(note))))),
    h('td', nextStep(item)));

function available(item) {
  if (item.error) return h('div', state(['warn', 'question', 'Not known']), h('p.error', advice(item.error)));
  if (item.skipped) return h('div', state(['quiet', 'dash', 'Not checked']), h('p.muted', advice(item.skipped)));
  if (!offers(item).length && item.uncompared) return h('div', state(['quiet', 'question', 'Not known']), h('p.muted', advice(item.uncompared)));
  if (!offers(item).length && item.notes) return state(['quiet', 'dash', 'Nothing to take']);
  if (!offers(item).length) return h('div', state(['ok', 'check', 'Up to date']), h('p.muted', 'checked ', ago(item.checked_at)));
  return h('ul', offers(item).map((release) =>
    h('li', { key: release.step },
      h('strong', release.tag), ' ', tag(release.rejected ? ['warn', 'ban', 'Rejected'] : ['accent', null, capital(steps[release.step])]),
      h('p.muted', 'first seen ', ago(release.since), waits(release) && `, old enough in ${until(release.wait_until)}`))));
}

function nextStep(item) {
  if (item.next) {
    const upgrade = attempt(async () => open(await post('fleet/restart', { only_drifted: true, pull: true, agents: [item.agent] })));
    const style = { glyph: 'up', kind: 'primary', name: `Upgrade ${item.agent} to ${item.next}`, off: runBlocked() };
    return may('operator') ? operatorButton(`Upgrade to ${item.next}`, upgrade, style) : `The next upgrade takes ${item.next}`;
  }
  const wanted = offers(item).filter((release) => !release.rejected);
  if (!wanted.length) return null;
  if (fleet.agents.find(({ name }) => name === item.agent)?.pinned) return h('p.muted', 'It is pinned, so upgrades skip it.');
  const nearest = wanted.find(({ step }) => step !== 'moved');
  if (!nearest) return waits(wanted[0]) && h('p.muted', 'It waits for its ', h('code', 'min_age'), '.');
  const repository = item.image.replace(/(:[^:/@]+)?(@.*)?$/, '');
  return [h('p.muted', 'To take it, put this in its Compose file and apply:'), h('code.secret', `image: ${repository}:${nearest.tag}`)];
}
