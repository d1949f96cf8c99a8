// Draws each `data-chart` with uPlot, which is loaded only for a page that has one.

import { localTime, viewerZone } from './times.js';

const HEIGHT = 230;
const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];
const times = (unit, counts) => counts.map((count) => count * unit);

// For each unit of the data: the steps that its axis may take, and the units that it is shown in.
const AXES = {
  ms: {
    steps: [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[SECOND, MINUTE].flatMap((unit) => times(unit, [1, 2, 5, 10, 15, 30])),
      ...times(HOUR, [1, 2, 6, 12]), ...times(DAY, [1, 2, 5, 10, 30, 100, 1000, 10_000])],
    units: [[DAY, 'd'], [HOUR, 'h'], [MINUTE, 'm'], [SECOND, 's'], [1, 'ms']],
  },
  bytes: {
    steps: Array.from({ length: 50 }, (_, power) => 2 ** power),
    units: [[2 ** 30, 'G'], [2 ** 20, 'M'], [2 ** 10, 'K'], [1, 'B']],
  },
};

const format = (options) => new Intl.DateTimeFormat(undefined, options);
const [date, clock, seconds] = [
  format({ month: 'short', day: 'numeric' }),
  format({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' }),
  format({ hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' }),
];

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

let library;

function loadLibrary() {
  const add = (tag, attributes) => new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement(tag), attributes, { onload, onerror }));
  });
  return Promise.all([add('link', { rel: 'stylesheet', href: 'uplot/uPlot.min.css' }), add('script', { src: 'uplot/uPlot.iife.min.js' })]);
}

function valueLabels(unit, values, step) {
  const [size, name] = AXES[unit].units.find(([size]) => size <= step) ?? AXES[unit].units.at(-1);
  return values.map((value) => `${value / size}${name}`);
}

function timeLabels(values, step) {
  return values.map((time, place) => {
    if (step >= DAY) return date.format(time);
    const isNewDay = place === 0 || date.format(time) !== date.format(values[place - 1]);
    return (step < MINUTE ? seconds : clock).format(time) + (isNewDay ? `\n${date.format(time)}` : '');
  });
}

// Each kind of point has its own shape.
function drawPoints(plot, rows) {
  const { ctx } = plot;
  const size = 4 * devicePixelRatio;
  const paths = { usual: new Path2D(), outlier: new Path2D(), failed: new Path2D() };
  for (const [time, value, , kind] of rows.filter(([time]) => time >= plot.scales.x.min && time <= plot.scales.x.max)) {
    const [x, y, path] = [plot.valToPos(time, 'x', true), plot.valToPos(value, 'y', true), paths[kind]];
    const corners = (...offsets) => offsets.forEach(([dx, dy], place) => path[place ? 'lineTo' : 'moveTo'](x + dx * size, y + dy * size));
    if (kind === 'outlier') corners([0, -1.5], [1.4, 1], [-1.4, 1]);
    else if (kind === 'failed') [1, -1].forEach((side) => corners([-side, -1], [side, 1]));
    else {
      path.moveTo(x, y);
      path.arc(x, y, size * (rows.length > 200 ? 0.45 : 0.75), 0, 2 * Math.PI);
    }
  }
  ctx.save();
  Object.assign(ctx, { lineWidth: size / 2, strokeStyle: colour('bad'), fillStyle: colour('ran') });
  ctx.fill(paths.usual);
  ctx.fillStyle = colour('warn');
  ctx.fill(paths.outlier);
  ctx.stroke(paths.failed);
  ctx.restore();
}

function create(element, unit) {
  const caption = Object.assign(document.createElement('p'), { className: 'dim caption' });
  const axis = { stroke: () => colour('dim'), grid: { stroke: () => colour('line'), width: 1 }, ticks: { show: false }, font: '12px system-ui' };
  const distance = (plot, [time, value]) => Math.hypot(plot.valToPos(time, 'x') - plot.cursor.left, plot.valToPos(value, 'y') - plot.cursor.top);
  const nearest = (plot) => element.rows.reduce((best, row, place) => (distance(plot, row) < distance(plot, element.rows[best]) ? place : best), 0);
  const pointed = (plot) => element.rows[plot.cursor.idxs[1]];
  const padded = (_, min, max) => {
    const [first, last] = [element.rows[0][0], element.rows.at(-1)[0]];
    return first === last ? [first - MINUTE, first + MINUTE] : [min - (max - min) / 100, max + (max - min) / 100];
  };
  const plot = new uPlot({
    width: element.clientWidth,
    height: HEIGHT,
    ms: 1,
    legend: { show: false },
    cursor: { x: false, y: false, drag: { dist: 8 }, dataIdx: (plot, series) => (series === 1 ? nearest(plot) : null) },
    scales: { x: { range: padded }, y: { range: (_, __, max) => [0, (max || 1) * 1.1] } },
    axes: [
      { ...axis, space: 75, label: `Start, in ${viewerZone}`, labelFont: axis.font, labelSize: 16, size: 40, values: (_, values, __, ___, step) => timeLabels(values, step) },
      { ...axis, size: 56, incrs: AXES[unit].steps, values: (_, values, __, ___, step) => valueLabels(unit, values, step) },
    ],
    series: [{}, { paths: () => null, points: { show: false }, stroke: () => colour('accent') }, { stroke: () => colour('text'), width: 1.25, points: { show: false } }],
    hooks: {
      drawAxes: [(plot) => drawPoints(plot, element.rows)],
      setCursor: [(plot) => {
        const [time, , , kind, id, shown] = pointed(plot) ?? [];
        if (!id) return;
        const link = Object.assign(document.createElement('a'), { href: `run?id=${id}`, tabIndex: -1 });
        link.textContent = `${localTime(time)}: ${shown}${kind === 'usual' ? '' : `, ${kind}`}`;
        caption.replaceChildren(link);
      }],
    },
  }, [[], [], []], element);
  // Only a click that is on a point leads to its run, since a double click zooms out.
  plot.over.addEventListener('click', () => {
    const row = pointed(plot);
    if (row && distance(plot, row) < 12) location.assign(`run?id=${row[4]}`);
  });
  element.append(caption);
  new ResizeObserver(() => element.clientWidth && plot.setSize({ width: element.clientWidth, height: HEIGHT })).observe(element);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot.redraw());
  return plot;
}

export async function drawCharts() {
  const elements = [...document.querySelectorAll('[data-chart]')];
  if (!elements.length) return;
  try {
    await (library ??= loadLibrary());
  } catch {
    // The next refresh tries again.
    library = undefined;
    return;
  }
  for (const element of elements.filter((element) => element.drawn !== element.dataset.chart)) {
    const { unit, rows } = JSON.parse(element.drawn = element.dataset.chart);
    const { min, max } = element.plot?.scales.x ?? {};
    const isZoomed = min > element.rows?.[0][0] || max < element.rows?.at(-1)[0];
    element.rows = rows;
    element.plot ??= create(element, unit);
    element.plot.setData([0, 1, 2].map((column) => rows.map((row) => row[column])), !isZoomed);
    if (isZoomed) element.plot.redraw(false);
  }
}
