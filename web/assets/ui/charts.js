// CPU and memory over time.
import { h } from '../lib/dom.js';
import { bytes, clock, duration, percent } from '../lib/format.js';

// Reading the stats is what keeps the server sampling, so only a visible view reads them.
export const STATS_EVERY = 2500;

// floor is the least height of a scale, so that an idle agent's noise does not look like load.
export const cpu = { name: 'CPU', read: (sample) => sample.cpu_percent, format: percent, floor: 5 };
export const memory = { name: 'Memory', read: (sample) => sample.memory_bytes, format: bytes, floor: 2 ** 20 };

// plot draws on a grid of 100 × 100, which CSS stretches.
function plot(metric, samples) {
  const top = Math.max(metric.floor, ...samples.map(metric.read)) * 1.2;
  const times = samples.map((sample) => Date.parse(sample.time));
  const points = samples.map((sample, i) => {
    const x = (100 * (times[i] - times[0])) / (times.at(-1) - times[0] || 1);
    return `${x.toFixed(1)} ${(98 - (96 * metric.read(sample)) / top).toFixed(1)}`;
  });
  const line = `M${points.join('L')}H100`;
  return h('svg.plot', { class: metric.name.toLowerCase(), viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    h('path.area', { d: `${line}V100H0Z` }),
    h('path.line', { d: line }));
}

// An engine that cannot read a container's cgroup reports zeros, which no running process could have.
export const measured = (samples) => samples.some((sample) => sample.memory_bytes > 0 || sample.cpu_percent > 0);

export function sparkline(metric, samples) {
  if (!measured(samples)) return null;
  return h('span.spark', plot(metric, samples), h('span', metric.format(metric.read(samples.at(-1)))));
}

const pointedAt = {}; // by metric: how far along its chart the pointer is, from 0 to 1

export function chart(metric, samples, note) {
  const along = pointedAt[metric.name];
  const shown = samples[Math.round((along ?? 1) * (samples.length - 1))];
  const covered = Date.parse(samples.at(-1).time) - Date.parse(samples[0].time);
  const pointer = {
    onpointermove: (event) => (pointedAt[metric.name] = Math.max(0, Math.min(1, event.offsetX / event.currentTarget.clientWidth))),
    onpointerleave: () => delete pointedAt[metric.name],
  };
  return h('figure.chart',
    h('figcaption', h('span.muted', metric.name), h('strong', metric.format(metric.read(shown))), h('span.muted', along === undefined ? note : `at ${clock(shown.time)}`)),
    h('div', pointer, plot(metric, samples), along !== undefined && h('i', { style: { left: `${along * 100}%` } })),
    h('p.muted', h('span', `last ${duration(covered)}`), h('span', `peak ${metric.format(Math.max(...samples.map(metric.read)))}`)));
}
