// Lists of operations.
import { h } from '../lib/dom.js';
import { runURL } from '../lib/routes.js';
import { isFinal, isRun, opLook, opName, opTitle, summary } from '../lib/words.js';
import { cancelButton } from './actions.js';
import { advice, ago, state } from './parts.js';

// meter shows a run's counts as shares of its total. The counts are always beside it, in words.
export function meter({ total, successes, failures, skipped }, undone) {
  const share = (tone, count) => h('i', { class: tone, style: { width: `${(100 * count) / (total || 1)}%` } });
  return h('div.meter', share(undone ? 'warn' : 'ok', successes), share('bad', failures), share('quiet', skipped));
}

// With named false the agent's name is left out, as on its own page.
export function operationList(operations, { named = true } = {}) {
  return h('ul.operations', operations.map((op) =>
    h('li', { key: op.id },
      state(opLook(op)),
      h('div',
        h('a', { href: runURL(op.id) }, named ? opTitle(op) : opName(op)),
        h('p.muted', advice(summary(op))),
        isRun(op) && !isFinal(op) && meter(op.result)),
      h('span.muted.by', `${op.actor}, `, ago(op.created_at)),
      cancelButton(op))));
}
