// Follows a run's output, and searches it.

import { isBusy, sleep } from './refresh.js';
import { Terminal } from './terminal.js';

const BUSY_INTERVAL_MS = 400;
// A hook may still write after the end.
const INTERVAL_MS = 3000;
const ANSWER_MS = 30_000;
const MOST_MATCHES = 10_000;

export async function followOutput() {
  const [output, notice] = ['output', 'output-notice'].map((id) => document.getElementById(id));
  const [terminal, decoder] = [new Terminal(output), new TextDecoder()];
  const view = stayAtEnd(output);
  const search = handleSearch(terminal, view);
  const tell = (text) => Object.assign(notice, { textContent: text, hidden: !text });
  for (let position = 0, wasBusy = true; ; await sleep(wasBusy ? BUSY_INTERVAL_MS : INTERVAL_MS)) {
    wasBusy = isBusy();
    if (document.hidden && !wasBusy && position > 0) continue;
    let response, bytes;
    try {
      response = await fetch(`${output.dataset.source}?from=${position}`, { signal: AbortSignal.timeout(ANSWER_MS) });
      bytes = await response.arrayBuffer();
    } catch {}
    if (!bytes || !response.ok) {
      tell('The output cannot be read just now, so there may be more. Trying again.');
      continue;
    }
    position = Number(response.headers.get('x-log-position'));
    terminal.write(decoder.decode(bytes, { stream: true }));
    output.dataset.silence = document.getElementById('head').dataset.silence;
    tell(terminal.hasDropped ? 'The start is no longer shown here. The download has it.' : '');
    if (bytes.byteLength) search.count();
    view.follow();
  }
}

// It follows the end until the viewer scrolls up, and again once they are back there.
function stayAtEnd(output) {
  let [isFollowing, top] = [true, 0];
  output.addEventListener('scroll', () => {
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 20;
    isFollowing = isAtEnd || (isFollowing && output.scrollTop >= top);
    top = output.scrollTop;
  });
  return {
    follow() {
      if (isFollowing) output.scrollTop = output.scrollHeight;
      top = output.scrollTop;
    },
    show(element) {
      isFollowing = false;
      const center = () => {
        output.scrollTop += element.getBoundingClientRect().top - output.getBoundingClientRect().top - output.clientHeight / 2;
      };
      center();
      // Blocks get their true height only once they are in view.
      requestAnimationFrame(() => requestAnimationFrame(() => element.isConnected && center()));
    },
  };
}

function handleSearch(terminal, view) {
  const form = document.getElementById('find');
  const [input, result] = [form.querySelector('input'), form.querySelector('output')];
  let [matches, current] = [[], 0];
  const describe = () => {
    const total = matches.length === MOST_MATCHES ? `${MOST_MATCHES} or more` : matches.length;
    const text = !input.value ? '' : matches.length ? `${current + 1} of ${total}` : 'No match';
    if (result.textContent !== text) result.textContent = text;
  };
  const count = () => {
    matches = input.value ? terminal.find(input.value, MOST_MATCHES) : [];
    current = Math.max(0, Math.min(current, matches.length - 1));
    describe();
  };
  const goTo = (place) => {
    current = matches.length && (place + matches.length) % matches.length;
    terminal.mark(matches[current]);
    describe();
    const mark = document.querySelector('#output mark');
    if (mark) view.show(mark);
  };
  input.addEventListener('input', () => {
    count();
    goTo(0);
  });
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    goTo(current + Number(event.submitter.value));
  });
  return { count };
}
