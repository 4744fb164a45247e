import { h } from '../lib/dom.js';

const ring = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5';

// Strokes on a 16 × 16 grid.
const shapes = {
  audit: 'M8 1.75l5.25 2v4c0 3.2-2.2 5.4-5.25 6.5c-3.05-1.1-5.25-3.3-5.25-6.5v-4zM5.75 8l1.6 1.6l2.9-3.1',
  ban: `${ring}M3.6 3.6l8.8 8.8`,
  check: 'M3 8.5l3.25 3.25L13 4.75',
  clock: `${ring}M8 4.75V8l2.25 1.5`,
  cross: 'M4 4l8 8M12 4l-8 8',
  dash: 'M4 8h8',
  dot: 'M8 4.75a3.25 3.25 0 1 0 0 6.5a3.25 3.25 0 1 0 0-6.5',
  down: 'M8 2.5v8M4.5 7.25L8 10.75l3.5-3.5M3 13.5h10',
  fleet: 'M2.25 2.25h4.5v4.5h-4.5zM9.25 2.25h4.5v4.5h-4.5zM2.25 9.25h4.5v4.5h-4.5zM9.25 9.25h4.5v4.5h-4.5z',
  halt: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM5.25 8h5.5',
  hand: 'M3.5 14.25V2.25M3.5 2.75h9l-2 3.25l2 3.25h-9',
  leave: 'M6.25 2.25h-3.5v11.5h3.5M6.5 8h7M10.75 5l3 3l-3 3',
  locks: 'M3.25 7.25h9.5v6.5h-9.5zM5.25 7.25V5a2.75 2.75 0 0 1 5.5 0v2.25',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  pin: 'M5.25 2.25h5.5M6.25 2.25v4L4 9.75h8l-2.25-3.5v-4M8 9.75v4.5',
  play: 'M5.25 4v8l6.5-4z',
  plus: 'M4 8h8M8 4v8',
  pulse: 'M1.75 8h2.75l2-4.5l3 9l2-4.5h2.75',
  question: `${ring}M6.25 6.4a1.8 1.8 0 1 1 1.75 2v.6M8 11.25v.01`,
  restart: 'M13.25 8.5a5.25 5.25 0 1 1-1.7-4.4l1.7 1.65M13.5 2.5V6H10',
  roll: 'M2.5 5.25h10.5M10.25 2.5L13 5.25L10.25 8M13.5 10.75H3M5.75 8L3 10.75l2.75 2.75',
  runs: 'M2.25 3.75h6M5.25 8h7M8.75 12.25h5',
  search: 'M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 1 0 0-9.5M10.5 10.5l3.25 3.25',
  send: 'M14 2L2 6.75l5 2.25l2.25 5zM14 2L7 9',
  spinner: 'M8 2.5a5.5 5.5 0 1 1-5.5 5.5',
  stop: 'M4.5 4.5h7v7h-7z',
  theme: `${ring}v12.5M8 5l3-2.4M8 8.5l5.3-3.7M8 12l6.2-4.2`,
  tokens: 'M5.25 7.75a3 3 0 1 0 0 6a3 3 0 1 0 0-6M7.5 8.5l6-6M11 5l2 2',
  undo: 'M5.5 2.75l-3 3l3 3M2.5 5.75h7a3.75 3.75 0 0 1 0 7.5H6',
  up: 'M8 13.25v-10M3.75 7.25L8 3l4.25 4.25',
  warning: 'M8 2.25l6.5 11.25h-13zM8 6.5v3M8 11.5v.01',
};

const icons = Object.fromEntries(
  Object.entries(shapes).map(([name, d]) => [
    name,
    h(`svg.icon.icon-${name}`, { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, h('path', { d })),
  ]),
);

export const icon = (name) => icons[name];
