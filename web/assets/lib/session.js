// Who is signed in.
import { SECRET, get, post, remove } from './api.js';

const roles = ['viewer', 'operator', 'admin'];

export const session = { caller: null, onchange: () => {} };

export const may = (role) => roles.indexOf(session.caller?.role) >= roles.indexOf(role);

function become(caller) {
  if (JSON.stringify(caller) === JSON.stringify(session.caller)) return;
  session.caller = caller;
  session.onchange();
}

// checkSession asks the server who we are now, and throws if it cannot be reached.
export async function checkSession() {
  try {
    become(await get('session'));
  } catch (error) {
    if (error.code !== 'unauthenticated') throw error;
    become(null);
  }
}

// signIn takes { token } or the { code } of a one-time link.
export async function signIn(proof) {
  const { secret, ...caller } = await post('session', proof);
  localStorage.setItem(SECRET, secret);
  become(caller);
}

export async function signOut() {
  await remove('session');
  localStorage.removeItem(SECRET);
  become(null);
}

// Another tab has signed in or out. If the server is away, the live connection asks again.
addEventListener('storage', ({ key }) => key === SECRET && checkSession().catch(() => {}));
