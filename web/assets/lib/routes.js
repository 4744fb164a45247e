// The address of each view. Its filters and its page are part of it.
import { path, withQuery } from './api.js';

export const agentURL = (name) => path`#/agents/${name}`;
export const logsURL = (project) => path`#/logs/${project}`;
export const runURL = (id) => path`#/runs/${id}`;

// here returns the view that the address names: #/agents/scout?x=1 is agents, scout and { x: '1' }.
export function here() {
  const [, view = '', id = '', query = ''] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return { view, id: new URLSearchParams(`id=${id}`).get('id'), query: Object.fromEntries(new URLSearchParams(query)) };
}

export const withHere = (query) => withQuery(location.hash.split('?')[0] || '#/', query);

// remember puts a view's filters in the address, without a new step in the history.
export const remember = (query) => history.replaceState(null, '', withHere(query));
