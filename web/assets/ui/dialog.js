// The one modal dialog. The browser keeps the focus inside it, closes it on Escape, and gives the
// focus back.
import { explain } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { advice, button, form } from './parts.js';

let current = null;
let count = 0;

// ask opens a dialog { title, body, confirm, danger, ready, action, closed }. body, confirm and ready are
// functions, so they stay current. action gets the named fields; if it fails, the dialog stays, with
// what was typed, and says why. Without confirm it only shows something.
export function ask(question) {
  current = { ...question, key: ++count, opened: false, error: '' };
  redraw();
}

export const closeDialog = () => document.querySelector('dialog')?.close();

export function dialog() {
  const question = current;
  if (!question) return null;
  // It is opened once: "close" arrives late, and a drawing in between must not undo an Escape.
  function after(element) {
    if (!question.opened) element.showModal();
    question.opened = true;
  }
  function onclose() {
    question.closed?.();
    if (current === question) current = null;
  }
  return h('dialog', { key: question.key, 'aria-labelledby': 'question', after, onclose }, content(question));
}

function content(question) {
  const ready = question.ready?.() ?? true;
  async function submit(fields) {
    if (!ready) return;
    try {
      await question.action(fields);
      if (current === question) closeDialog();
    } catch (error) {
      question.error = explain(error);
    }
  }
  const confirm = { class: question.danger ? 'danger' : 'primary', 'aria-disabled': !ready && 'true' };
  return form(
    'question',
    submit,
    h('h2', { id: 'question' }, question.title),
    h('div.body', question.body()),
    question.error && h('p.error', { role: 'alert' }, advice(question.error)),
    h('div.actions', button(question.confirm ? 'Back' : 'Close', closeDialog), question.confirm && h('button.button', confirm, question.confirm())),
  );
}
