// The live leases: drover's own, agents' and scripts'.
import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { date, since, until } from '../lib/format.js';
import { runURL } from '../lib/routes.js';
import { may } from '../lib/session.js';
import { ask } from '../ui/dialog.js';
import { listing } from '../ui/listing.js';
import { button, cell, empty, heading, search, table } from '../ui/parts.js';
import { tell } from '../ui/toasts.js';

export function locksView({ signal, query }) {
  // A refresh or a new waiter sends no event.
  const list = listing(signal, 'locks', query, { on: 'locks', every: () => 2000 });
  const columns = ['Key', 'Holder', 'Fence', 'Held for', 'Time left', 'Waiters', h('span.unseen', 'Actions')];
  const nothing = () =>
    empty(list.filtered ? 'No key begins with that' : 'No lock is held', 'Scripts and agents can share a lock:', 'drover lock run deploy -- ./deploy.sh');
  const render = () => [
    heading('Locks', 'Leases held by drover, its agents and your scripts.'),
    h('div.toolbar', search('Key begins with', query.prefix, list.filter('prefix'))),
    h('section.card', list.page((leases) => table('locks', columns, leases.map(row)), nothing(), ['First', 'Next'])),
  ];
  return { title: 'Locks', render };
}

const isOperation = (owner) => /^op_\w+$/.test(owner);

function row(lease) {
  return h('tr', { key: lease.key },
    h('td.name', h('code', lease.key)),
    cell('Holder', isOperation(lease.owner) ? h('a', { href: runURL(lease.owner) }, lease.owner) : lease.owner),
    cell('Fence', h('code.muted', lease.fence)),
    cell('Held for', since(lease.acquired_at)),
    cell('Time left', h('time', { title: date(lease.expires_at) }, until(lease.expires_at))),
    cell('Waiters', lease.waiters),
    h('td.controls', may('admin') && button('Break', () => confirmBreak(lease), { kind: 'risky', name: `Break ${lease.key}` })));
}

function confirmBreak({ key, owner }) {
  ask({
    title: 'Break this lock?',
    body: () => [
      h('p', h('code', key), ' is held by ', h('strong', owner), '.'),
      h('p', isOperation(owner)
        ? 'That is one of drover’s own operations. Breaking its lock does not stop it: to end it, open it and cancel.'
        : 'The next waiter gets it at once. The holder is not stopped, and learns of it only at its next refresh.'),
    ],
    confirm: () => 'Break lock',
    danger: true,
    async action() {
      const { released } = await post('locks/release', { key, force: true });
      tell(released ? 'The lock is broken' : 'The lock was already free');
    },
  });
}
