import { explain } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { signIn } from '../lib/session.js';
import { advice, form } from '../ui/parts.js';
import { brand } from '../ui/shell.js';

// failure is why the user is here, if a link did not work.
export const signInView = (failure) => () => {
  const submit = ({ token }) => signIn({ token: token.trim() }).catch((error) => (failure = explain(error)));
  const render = () =>
    h('main.signin',
      brand(),
      form('card', submit,
        h('h1', 'Sign in'),
        h('label.field', 'Token', h('input', { name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'current-password' })),
        failure && h('p.error', { role: 'alert' }, advice(failure)),
        h('button.button.primary', 'Sign in')),
      h('p.muted', 'For a link that signs you in, run this on the server:'),
      h('code.command', 'drover open'));
  return { render };
};
