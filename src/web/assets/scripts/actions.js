// Sends the buttons' requests, once however they are clicked, and says how each is going.

import { refresh } from './refresh.js';

// After an action, its button may have become its opposite, here or on the next page. So all rest for a moment.
const REST_MS = 1500;
const RESULT_MS = 8000;
const ANSWER_MS = 65_000;
const REPEAT_MS = 5 * 60_000;

let clearing;
// A start whose answer was lost. Sent again soon and with the same key, it leads to the same run.
// The other actions may be repeated freely.
let unanswered;

const isLocked = () => document.body.matches('.sending, .stale');

function tell(text, tone) {
  Object.assign(document.getElementById('result'), { textContent: text, className: tone });
  clearTimeout(clearing);
  if (tone === 'good') clearing = setTimeout(() => tell('', ''), RESULT_MS);
}

function bodyOf(button) {
  const body = JSON.parse(button.dataset.body ?? '{}');
  for (const field of button.form?.elements ?? []) {
    const { param, default: usual } = field.closest('[data-param]')?.dataset ?? {};
    if (param && field.value !== usual) (body.params ??= Object.create(null))[param] = field.value;
    else if (field.type === 'checkbox') body[field.name] = field.checked;
    else if (field.type === 'datetime-local' && field.value) body[field.name] = new Date(field.value).toISOString();
    else if (field.name && field.value) body[field.name] = field.value;
  }
  return JSON.stringify(body);
}

// Gives the API's answer, which may be an error.
async function post(route, body, startsRun) {
  const isRepeat = unanswered?.route === route && unanswered.body === body && Date.now() < unanswered.until;
  const key = isRepeat ? unanswered.key : crypto.getRandomValues(new Uint32Array(4)).join('-');
  const headers = { 'X-Requested-With': 'sched', 'Content-Type': 'application/json', 'Idempotency-Key': key };
  unanswered = startsRun ? { route, body, key, until: Date.now() + REPEAT_MS } : undefined;
  try {
    const response = await fetch(route, { method: 'POST', headers, body, signal: AbortSignal.timeout(ANSWER_MS) });
    const answer = await response.json();
    unanswered = undefined;
    return answer;
  } catch {
    return { error: 'sched did not answer, so it is unknown whether that was done.' };
  }
}

async function send(button) {
  const { post: route, busy, done } = button.dataset;
  const [form, dialog] = [button.form, button.closest('dialog')];
  document.body.classList.add('sending');
  tell(busy, 'busy');
  const { error, id } = await post(route, bodyOf(button), done === undefined);
  const message = error && error[0].toUpperCase() + error.slice(1);
  if (error && dialog?.open) {
    tell('', '');
    dialog.querySelector('.error').textContent = message;
  } else if (error) {
    tell(message, 'bad');
  } else if (done === undefined) {
    sessionStorage.setItem('hasActed', 'true');
    return location.assign(`run?id=${id}`);
  } else {
    dialog?.close();
    await refresh();
    tell(done, 'good');
    document.getElementById(form?.dataset.leadsTo)?.focus();
  }
  rest();
}

function rest() {
  document.body.classList.add('sending');
  setTimeout(() => document.body.classList.remove('sending'), REST_MS);
}

function open(dialog) {
  dialog.querySelector('form').reset();
  dialog.querySelector('.error').textContent = '';
  dialog.showModal();
}

async function signOut() {
  const request = { method: 'POST', headers: { 'X-Requested-With': 'sched' }, redirect: 'manual' };
  const response = await fetch(new URL('../sign-out', import.meta.url), request).catch(() => null);
  if (response?.type === 'opaqueredirect' || response?.status === 401) location.reload();
  else tell('sched did not answer, so you are still signed in.', 'bad');
}

function onClick(event) {
  if (event.target.id === 'result') return tell('', '');
  const button = event.target.closest('button');
  if (button?.id === 'sign-out') return signOut();
  if (button?.matches('[data-closes]')) return button.closest('dialog').close();
  if (!button?.matches('[data-post], [data-opens]')) return;
  event.preventDefault();
  // The second click of a double click may land on a dialog that the first has opened.
  if (isLocked() || event.detail > 1) return;
  if (button.dataset.opens) open(document.getElementById(button.dataset.opens));
  else if (button.form?.reportValidity() ?? true) send(button);
}

export function handleActions() {
  if (sessionStorage.getItem('hasActed')) rest();
  sessionStorage.removeItem('hasActed');
  document.addEventListener('click', onClick);
  // A key that is held down clicks again and again.
  document.addEventListener('keydown', (event) => {
    if (event.repeat && event.key === 'Enter') event.preventDefault();
  });
  // The browser's Back button may bring the page back as it was left.
  addEventListener('pageshow', ({ persisted }) => persisted && location.reload());
}
