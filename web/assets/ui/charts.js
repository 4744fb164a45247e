// CPU and memory over time.
import { h } from '../lib/dom.js';
import { bytes, clock, duration, percent } from '../lib/format.js';

// Reading the stats is what keeps the server sampling, so only a visible view reads them.
export const STATS_EVERY = 2500;

// floor is the least height of a scale, so that an idle agent's noise does not look like load.
export const cpu = { name: 'CPU', read: (sample) => sample.cpu_percent, format: percent, floor: 5 };
export const memory = { name: 'Memory', read: (sample) => sample.memory_bytes, format: bytes, floor: 2 ** 20 };

// stretches groups the samples' indexes, with a break wherever several readings are missing.
function stretches(times) {
  const steps = times.slice(1).map((time, i) => time - times[i]);
  const usual = Math.min(steps.toSorted((a, b) => a - b)[(steps.length - 1) >> 1], 10_000);
  const runs = [[0]];
  steps.forEach((step, i) => (step > 3 * Math.max(usual, STATS_EVERY) ? runs.push([i + 1]) : runs.at(-1).push(i + 1)));
  return runs;
}

// plot draws on a grid of 100 × 100, which CSS stretches.
function plot(metric, samples) {
  const top = Math.max(metric.floor, ...samples.map(metric.read)) * 1.2;
  const times = samples.map((sample) => Date.parse(sample.time));
  const x = (i) => ((100 * (times[i] - times[0])) / (times.at(-1) - times[0] || 1)).toFixed(1);
  const point = (i) => `${x(i)} ${(98 - (96 * metric.read(samples[i])) / top).toFixed(1)}`;
  const runs = stretches(times);
  const line = (run) => `M${run.map(point).join('L')}h0`;
  return h('svg.plot', { class: metric.name.toLowerCase(), viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    h('path.area', { d: runs.map((run) => `${line(run)}V100H${x(run[0])}Z`).join('') }),
    h('path.line', { d: runs.map(line).join('') }));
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
  const covered = Date.parse(samples.at(-1).time) - Date.parse(samples[0].time);
  const distance = (sample) => Math.abs(Date.parse(sample.time) - Date.parse(samples[0].time) - (along ?? 1) * covered);
  const shown = samples.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best));
  const pointer = {
    onpointermove: (event) => (pointedAt[metric.name] = Math.max(0, Math.min(1, event.offsetX / event.currentTarget.clientWidth))),
    onpointerleave: () => delete pointedAt[metric.name],
  };
  return h('figure.chart',
    h('figcaption', h('span.muted', metric.name), h('strong', metric.format(metric.read(shown))), h('span.muted', along === undefined ? note : `at ${clock(shown.time)}`)),
    h('div', pointer, plot(metric, samples), along !== undefined && h('i', { style: { left: `${along * 100}%` } })),
    h('p.muted', h('span', `last ${duration(covered)}`), h('span', `peak ${metric.format(Math.max(...samples.map(metric.read)))}`)));
}
