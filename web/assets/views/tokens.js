// Users' tokens. A new one is shown once, and is gone when the view is left.
import { path, post, remove } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { capital } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { may, session } from '../lib/session.js';
import { ask } from '../ui/dialog.js';
import { ago, button, card, cell, empty, form, heading, loading, notice, select, table, tag } from '../ui/parts.js';
import { attempt, tell } from '../ui/toasts.js';

const roles = {
  viewer: 'A viewer reads the fleet, runs, locks and audit log, but no agent’s output.',
  operator: 'An operator also reads logs, starts and stops agents, sends messages and takes locks.',
  admin: 'An admin also writes specs and tokens, and so is root on this host.',
};

export function tokensView({ signal }) {
  if (!may('admin')) {
    return { title: 'Tokens', render: () => h('div.card', empty('Only an admin manages tokens', 'To sign in as one, on the server:', 'drover open')) };
  }
  const tokens = watch(signal, 'tokens', { on: 'audit' });
  let role = 'viewer';
  let fresh = null;

  const create = attempt(async ({ name }, element) => {
    fresh = await post('tokens', { name: name.trim(), role });
    element.elements.name.value = '';
    tokens.reload();
  });

  function revoke({ name }) {
    ask({
      title: `Revoke ${name}?`,
      body: () => [
        h('p', 'It stops working at once, and every page that signed in with it is signed out.'),
        name === session.caller.name && h('p.error', 'You signed in with this token.'),
      ],
      confirm: () => 'Revoke',
      danger: true,
      async action() {
        await remove(path`tokens/${name}`);
        if (fresh?.name === name) fresh = null;
        tokens.reload();
      },
    });
  }

  const row = (token) =>
    h('tr', { key: token.name },
      h('td.name', h('strong', token.name), ' ', token.name === session.caller.name && tag(['quiet', null, 'You'])),
      cell('Role', capital(token.role)),
      cell('Created', ago(token.created_at)),
      h('td.controls', button('Revoke', () => revoke(token), { kind: 'risky', name: `Revoke ${token.name}` })));

  const render = () => [
    heading('Tokens', 'One for each person or script, so that the audit log can name them.'),
    card('New token', null,
      form('new-token', create,
        h('input', { name: 'name', required: true, placeholder: 'Name', 'aria-label': 'Name', autocomplete: 'off', autocapitalize: 'off' }),
        select('Role', role, Object.keys(roles).map((name) => [name, capital(name)]), (value) => (role = value)),
        h('button.button.primary', 'Create'),
        h('p.muted', roles[role]))),
    h('div.notices', { role: 'status' }, fresh && secret(fresh)),
    h('section.card', tokens.data ? table('tokens', ['Name', 'Role', 'Created', h('span.unseen', 'Actions')], tokens.data.items.map(row)) : loading(tokens)),
  ];
  return { title: 'Tokens', render };
}

// Browsers offer the clipboard only on HTTPS and loopback. Elsewhere one click selects the token.
function secret({ name, token }) {
  const copy = () => navigator.clipboard.writeText(token).then(() => tell('Copied'), () => getSelection().selectAllChildren(document.querySelector('.secret')));
  return notice({
    tone: 'ok', glyph: 'tokens', title: `Copy the token of ${name} now. It is not shown again.`,
    text: h('code.secret', token),
    actions: navigator.clipboard && button('Copy', copy),
  });
}
