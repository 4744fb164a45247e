// Who is signed in. The cookie is the server's; the page keeps no secret.
import { get, post, remove } from './api.js';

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
export const signIn = async (proof) => become(await post('session', proof));

export async function signOut() {
  await remove('session');
  become(null);
}
