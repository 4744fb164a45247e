// A listing that the server filters and pages, with its filters and its page kept in the address.
import { withQuery } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { watch } from '../lib/live.js';
import { remember, withHere } from '../lib/routes.js';
import { linkButton, loading } from './parts.js';

const PAGE = 50;

// parameters turns the address's query into the API's.
export function listing(signal, route, query, { parameters = (same) => same, ...when }) {
  const resource = watch(signal, () => withQuery(route, { ...parameters(query), limit: PAGE }), when);
  return {
    reload: resource.reload,

    get filtered() {
      return Object.values(query).some(Boolean);
    },

    // filter returns the handler of one filter's control.
    filter: (name) => (value) => {
      Object.assign(query, { [name]: value, after: '' });
      remember(query);
      resource.reload();
    },

    // page draws the items with show, or nothing in their place, and the links to other pages.
    page(show, nothing, [first, following]) {
      if (!resource.data || resource.error) return loading(resource);
      const { items, next } = resource.data;
      return [
        items.length ? show(items) : nothing,
        (query.after || next) && h('nav.pager', { 'aria-label': 'Pages' },
          query.after && linkButton(first, withHere({ ...query, after: '' })),
          next && linkButton(following, withHere({ ...query, after: next }))),
      ];
    },
  };
}
