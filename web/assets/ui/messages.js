// The panel for talking to an agent: the last few messages, and a box to send one.
import { Problem, get, path, post, request, withQuery } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { sleep, watch, whileVisible } from '../lib/live.js';
import { runURL } from '../lib/routes.js';
import { may, session } from '../lib/session.js';
import { isFinal, opLook, summary } from '../lib/words.js';
import { cancelButton } from './actions.js';
import { icon } from './icons.js';
import { advice, ago, card, form, state } from './parts.js';
import { attempt } from './toasts.js';

// exchange shows a message and its reply, to those whom the server shows them.
export function exchange({ result }) {
  return [
    result.text && h('p.said', result.text),
    result.reply && h('pre.reply', { tabindex: 0 }, result.reply),
    result.reply_cut && h('p.muted', 'The reply was cut at 1 MiB.'),
    result.stderr && h('details', h('summary', 'Standard error'), h('pre', result.stderr)),
  ];
}

// liveReplies returns a function that gives a running message the part of its reply that has been written.
export function liveReplies(signal) {
  const live = new Map(); // by ID

  async function read(mine, visible) {
    const response = await request('GET', path`operations/${mine.id}/reply`, { signal: visible });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = '';
    for (let chunk; !(chunk = await reader.read()).done; redraw()) {
      text += chunk.value;
      if (text.length > mine.text.length) mine.text = text;
    }
  }

  function follow(id) {
    const mine = { id, text: '', stop: new AbortController() };
    live.set(id, mine);
    whileVisible(AbortSignal.any([signal, mine.stop.signal]), async (visible) => {
      for (; !visible.aborted; await sleep(2000)) {
        try {
          await read(mine, visible);
          mine.stop.abort();
        } catch (error) {
          if (error instanceof Problem) mine.stop.abort(); // otherwise the stream broke, and is read again
        }
      }
    });
  }

  return (op) => {
    if (op.state !== 'running' || !op.result.text) {
      live.get(op.id)?.stop.abort();
      live.delete(op.id);
      return op;
    }
    if (!live.has(op.id)) follow(op.id);
    return { ...op, result: { ...op.result, reply: live.get(op.id).text } };
  };
}

export function messagesPanel(signal, name) {
  // Listings leave the text out, so each message is read by itself: once for each state it is in.
  let whole = new Map();
  async function loaded({ items }) {
    whole = new Map(items.map((op) => [op.id, whole.get(op.id)]));
    for (const op of items.filter((item) => whole.get(item.id)?.state !== item.state)) {
      whole.set(op.id, await get(path`operations/${op.id}`).catch(() => undefined));
      redraw();
    }
  }
  const route = withQuery('operations', { agent: name, kind: 'message', limit: 3 });
  const recent = watch(signal, route, { on: 'operations', loaded });
  const withReply = liveReplies(signal);

  const send = attempt(async ({ text }, element) => {
    await post(path`agents/${name}/messages`, { text });
    if (element.elements.text.value === text) element.reset();
  });
  const onkeydown = (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();

  function message(op) {
    const readable = may('admin') || op.actor === session.caller.name;
    return h('li', { key: op.id },
      h('div.byline', state(opLook(op)), h('a.muted', { href: runURL(op.id) }, `from ${op.actor}, `, ago(op.created_at)), cancelButton(op)),
      readable ? exchange(withReply(whole.get(op.id) ?? op)) : h('p.muted', 'Only its sender and admins can read it.'),
      op.state !== 'succeeded' && h('p', { class: isFinal(op) ? 'error' : 'muted' }, advice(summary(op))));
  }

  return () =>
    card('Messages', null,
      h('ul.messages', recent.data?.items.toReversed().map(message)),
      form('compose', send,
        h('textarea', { name: 'text', rows: 2, required: true, placeholder: `Message ${name}`, 'aria-label': 'Message', onkeydown }),
        h('span.muted', 'Delivered once the agent is idle. Ctrl+Enter sends.'),
        h('button.button.primary', icon('send'), 'Send')));
}
