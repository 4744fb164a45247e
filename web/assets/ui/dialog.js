// The one modal dialog. The browser keeps the focus inside it, closes it on Escape, and gives the
// focus back.
import { explain } from '../lib/api.js';
import { h, redraw } from '../lib/dom.js';
import { button, form } from './parts.js';

let current = null;

// ask opens a dialog { title, body, confirm, danger, ready, action }. body, confirm and ready are
// functions, so they stay current. action gets the named fields; if it fails, the dialog stays, with
// what was typed, and says why.
export function ask(question) {
  current = { ...question, error: '' };
  redraw();
}

export const closeDialog = () => document.querySelector('dialog')?.close();

export function dialog() {
  const after = (element) => current && !element.open && element.showModal();
  // "close" arrives late: a drawing in between must not open the dialog again.
  const onbeforetoggle = (event) => event.newState === 'closed' && (current = null);
  return h('dialog', { 'aria-labelledby': 'question', after, onbeforetoggle }, current && content(current));
}

function content(question) {
  const ready = question.ready?.() ?? true;
  async function submit(fields) {
    if (!ready) return;
    try {
      await question.action(fields);
      closeDialog();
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
    question.error && h('p.error', { role: 'alert' }, question.error),
    h('div.actions', button('Back', closeDialog), h('button.button', confirm, question.confirm())),
  );
}
