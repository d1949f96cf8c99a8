// Puts times in the viewer's zone, keeps the page fresh, follows a run's output, and sends the
// buttons' requests. What a job or a schedule says is only ever set as text.
'use strict';

const REFRESH_MS = 3000;
const FOLLOW_MS = 500;
const MOST_OUTPUT = 4 << 20;

const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

const clock = { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' };
const formats = {
  clock: new Intl.DateTimeFormat(undefined, clock),
  minutes: new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', ...clock }),
  seconds: new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', ...clock, second: '2-digit' }),
  years: new Intl.DateTimeFormat(undefined, { year: 'numeric', month: 'short', day: 'numeric', ...clock }),
};

function local(stamp) {
  const time = new Date(stamp);
  const far = Math.abs(time - Date.now()) > 180 * 86400e3;
  return (far ? formats.years : time.getSeconds() ? formats.seconds : formats.minutes).format(time);
}

function localize(page) {
  for (const time of page.querySelectorAll('time')) {
    if (time.classList.contains('relative')) time.title = local(time.dateTime);
    else if (time.classList.contains('clock')) time.textContent = formats.clock.format(new Date(time.dateTime));
    else time.textContent = local(time.dateTime);
  }
  for (const tip of page.querySelectorAll('[data-at]')) {
    if (tip.localName === 'title') tip.prepend(`${local(tip.dataset.at)}: `);
    else tip.title = `${local(tip.dataset.at)}: ${tip.title}`;
  }
}

function tell(message) {
  Object.assign(byId('notice'), { textContent: message, hidden: !message });
}

// Changes only what differs, so that focus, selection and a click under way all survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [had, has] = [[...old.childNodes], [...fresh.childNodes]];
  has.forEach((child, place) => (place < had.length ? patch(had[place], child) : old.append(child)));
  had.slice(has.length).forEach((child) => child.remove());
}

let latestRequest = 0;
let isStale = false;

async function refresh() {
  const request = ++latestRequest;
  try {
    const response = await fetch(location.href);
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error();
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    if (request !== latestRequest) return;
    localize(page);
    document.title = page.title;
    const ids = (page) => [...page.querySelectorAll('[data-live]')].map((part) => part.id);
    if (ids(page).join() !== ids(document).join()) return location.reload();
    for (const id of ids(page)) patch(byId(id), page.getElementById(id));
    if (isStale) tell('');
    isStale = false;
  } catch {
    isStale = true;
    tell('This page cannot be updated, so it may be out of date. Trying again.');
  }
}

async function follow(output) {
  // The server repeats the last line until it has ended.
  const unfinished = document.createTextNode('');
  let position = 0;
  // One more round after the end, so that the last bytes are not missed.
  for (let isOpen = true; isOpen; await pause(FOLLOW_MS)) {
    isOpen = byId('head').hasAttribute('data-open');
    try {
      const response = await fetch(`${output.dataset.source}?clean=true&from=${position}`);
      if (!response.ok) throw new Error();
      const text = await response.text();
      const ended = text.lastIndexOf('\n') + 1;
      position = response.headers.get('x-log-position');
      const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 20;
      if (ended > 0 || text !== unfinished.data) {
        unfinished.data = text.slice(ended);
        output.append(...[text.slice(0, ended)].filter(Boolean), unfinished);
      }
      while (text && output.textContent.length > MOST_OUTPUT) output.firstChild.remove();
      if (isAtEnd) output.scrollTop = output.scrollHeight;
      output.dataset.empty = isOpen ? 'No output yet.' : 'It printed nothing.';
    } catch {
      isOpen = true;
    }
    if (isOpen) await refresh();
  }
}

let isSending = false;

async function send(button) {
  if (isSending) return;
  isSending = true;
  document.body.classList.add('sending');
  try {
    const response = await fetch(button.dataset.post, { method: 'POST', headers: { 'X-Requested-With': 'sched' } });
    const answer = await response.json();
    tell(answer.error ?? '');
    if (response.ok && button.hasAttribute('data-opens-run')) location.assign(`run?id=${answer.id}`);
    else await refresh();
  } catch {
    tell('sched did not answer.');
  }
  isSending = false;
  document.body.classList.remove('sending');
}

document.addEventListener('click', ({ target }) => {
  const button = target.closest('button[data-post]');
  if (button) send(button);
});

let typing;
byId('search')?.addEventListener('input', ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, '', target.value ? `?${new URLSearchParams({ q: target.value })}` : './');
    refresh();
  }, 150);
});

localize(document);
byId('zone').textContent = formats.clock.resolvedOptions().timeZone;
if (byId('output')) follow(byId('output'));
document.addEventListener('visibilitychange', () => document.hidden || refresh());
(async () => {
  while (document.querySelector('main > [data-live]:not(#outage)')) {
    await pause(REFRESH_MS);
    if (!document.hidden) await refresh();
  }
})();
