// What every page does in the browser. Whatever a job or a schedule says is only ever set as text.

import { handleActions } from './scripts/actions.js';
import { drawCharts } from './scripts/chart.js';
import { followOutput } from './scripts/output.js';
import { keepFresh, refresh } from './scripts/refresh.js';
import { localize, viewerZone } from './scripts/times.js';

const TYPING_MS = 150;

let typing;
document.getElementById('search')?.addEventListener('input', ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, '', target.value ? `?${new URLSearchParams({ q: target.value })}` : './');
    refresh();
  }, TYPING_MS);
});

localize(document);
document.getElementById('zone').textContent = viewerZone;
document.querySelector('.graph [aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
handleActions();
keepFresh();
drawCharts();
document.addEventListener('refreshed', drawCharts);
if (document.getElementById('output')) followOutput();
