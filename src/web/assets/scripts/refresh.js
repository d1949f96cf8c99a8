// Keeps the page's `data-live` parts fresh, and says so when it cannot.

import { localTime, localize } from './times.js';

const INTERVAL_MS = 3000;
const BUSY_INTERVAL_MS = 1000;
const HIDDEN_INTERVAL_MS = 30_000;
// Without news for this long a page is stale, as after the computer has slept or while the server hangs.
const STALE_MS = 10_000;
const ANSWER_MS = 20_000;

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// Whether something on the page is under way.
export const isBusy = () => document.querySelector('[data-live][data-busy]') !== null;

const liveIds = (page) => [...page.querySelectorAll('[data-live]')].map((part) => part.id);

// Children are the same if they have the same `data-key` or id, or else the same place among those with neither.
function byKey(parent) {
  let place = 0;
  const children = new Map();
  for (const child of parent.childNodes) {
    const key = child.dataset?.key || child.id;
    children.set(key && !children.has(key) ? key : place++, child);
  }
  return children;
}

// Changes only what differs, so that focus, selection and a click under way all survive.
// The children of `data-own` belong to a script, and whether a `details` is open to the viewer.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  if (old.hasAttribute('data-own') !== fresh.hasAttribute('data-own')) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.hasAttribute('data-own')) return;
  const [had, has] = [byKey(old), byKey(fresh)];
  for (const [key, child] of had) if (!has.has(key)) child.remove();
  let next = old.firstChild;
  for (const [key, child] of has) {
    const kept = had.get(key);
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) patch(kept, child);
  }
}

let [asked, answered] = [0, 0];
let updatedAt = Date.now();

function markStale(cause) {
  const notice = document.getElementById('notice');
  const text = `This page may be out of date: it is from ${localTime(updatedAt)}. ${cause} Trying again.`;
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = false;
  document.body.classList.add('stale');
  document.title = 'Out of date · sched';
}

function show(page) {
  localize(page);
  document.title = page.title;
  const focused = document.activeElement;
  for (const id of liveIds(page)) {
    const part = document.getElementById(id);
    if (!part.querySelector('dialog[open]')) patch(part, page.getElementById(id));
  }
  // An element that is moved loses the focus.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  updatedAt = Date.now();
  Object.assign(document.getElementById('notice'), { hidden: true, textContent: '' });
  document.body.classList.remove('stale');
  document.dispatchEvent(new Event('refreshed'));
}

export async function refresh() {
  const request = ++asked;
  let response, page;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(ANSWER_MS) });
    page = new DOMParser().parseFromString(await response.text(), 'text/html');
  } catch {
    return request > answered && markStale('sched does not answer.');
  }
  if (request < answered) return;
  answered = request;
  if (response.status === 401) return location.reload();
  // A proxy may answer in its place.
  if (!page.getElementById('apps')) return markStale(`sched does not answer (status ${response.status}).`);
  if (liveIds(page).join() === liveIds(document).join()) return show(page);
  // What was known is worth more than an error, as long as it is marked.
  if (response.status >= 500) return markStale(page.getElementById('cause').textContent);
  location.reload();
}

export async function keepFresh() {
  const checkAge = () => {
    const limit = STALE_MS + (document.hidden ? 4 * HIDDEN_INTERVAL_MS : 0);
    if (Date.now() - updatedAt > limit && !document.body.matches('.stale')) markStale('There is no news from sched.');
  };
  setInterval(checkAge, 1000);
  document.addEventListener('visibilitychange', () => {
    checkAge();
    if (!document.hidden) refresh();
  });
  for (;;) {
    await sleep(isBusy() ? BUSY_INTERVAL_MS : INTERVAL_MS);
    if (!document.hidden || Date.now() - updatedAt > HIDDEN_INTERVAL_MS) await refresh();
  }
}
