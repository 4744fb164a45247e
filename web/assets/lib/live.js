// Keeps what is on screen current. An event is only a reason to read again, so catching up after
// an outage is the same as starting: read everything.
import { Problem, get, request } from './api.js';
import { redraw } from './dom.js';
import { checkSession } from './session.js';

const RETRY = 2000;
const SILENCE = 25_000; // the server pings every 10 s
const BACKGROUND = 30_000;
const BREATH = 250; // between two reads of one resource, however many events ask for them

const resources = new Set();

export const connection = { lostAt: null };

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// watch returns a resource { data, error, reload } that follows a route until signal aborts. The
// route may be a function, which returns nothing while there is nothing to read. It is read again:
//   on          after an event about agents, operations, locks, status or audit
//   every       so many milliseconds as this function returns, while the tab is visible
//   background  now and then while the tab is hidden
// and loaded is called with each reply.
export function watch(signal, route, { on, every, background = false, loaded }) {
  const resource = { data: null, error: null, on, background, reload };
  let reading = false;
  let wanted = false;

  async function reload() {
    wanted = true;
    if (reading) return;
    reading = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      await read();
      redraw();
      await sleep(BREATH);
    }
    reading = false;
  }

  async function read() {
    const address = typeof route === 'function' ? route() : route;
    if (!address) return;
    let data;
    try {
      data = await get(address);
    } catch (error) {
      if (error instanceof Problem) resource.error = error;
      else if (!connection.lostAt) setTimeout(reload, RETRY);
      return;
    }
    Object.assign(resource, { data, error: null });
    if (!signal.aborted) loaded?.(data);
  }

  async function poll() {
    for (await sleep(every()); !signal.aborted; await sleep(every())) {
      if (!document.hidden && !connection.lostAt) reload();
    }
  }

  resources.add(resource);
  signal.addEventListener('abort', () => resources.delete(resource));
  reload();
  if (every) poll();
  return resource;
}

function reloadWhere(wanted) {
  for (const resource of resources) if (wanted(resource)) resource.reload();
}

function setLost(lost) {
  connection.lostAt = lost ? (connection.lostAt ?? Date.now()) : null;
  redraw();
}

// whileVisible runs task whenever the tab is visible, with a signal that aborts when it no longer
// is. A browser has six connections for all its tabs, so a hidden one must hold no stream open.
export function whileVisible(signal, task) {
  let turn;
  const update = () => {
    turn?.abort();
    turn = new AbortController();
    if (!document.hidden && !signal.aborted) task(turn.signal);
  };
  document.addEventListener('visibilitychange', update, { signal });
  signal.addEventListener('abort', update);
  update();
}

// listen ends when the stream breaks, falls silent or is no longer wanted. It reads the events itself,
// because an EventSource cannot send the sign-in's secret.
async function listen(signal) {
  const over = new AbortController();
  let watchdog;
  const heard = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => over.abort(), SILENCE);
  };
  heard();
  const response = await request('GET', 'events', { signal: AbortSignal.any([signal, over.signal]) });
  setLost(false);
  reloadWhere(() => true);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk; !(chunk = await reader.read()).done; heard()) {
    const events = (rest + chunk.value).split('\n\n');
    rest = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/event: (.*)\ndata: (.*)/);
      const what = name === 'changed' ? JSON.parse(data).what : name;
      reloadWhere((resource) => resource.on === what);
    }
  }
}

// connect follows the server until signal aborts.
export function connect(signal) {
  setLost(false);
  whileVisible(signal, async (visible) => {
    while (!visible.aborted) {
      try {
        await checkSession(); // a revoked token also ends the stream
        if (!visible.aborted) await listen(visible);
      } catch {
        // Unreachable, which is the same as a stream that ended.
      }
      if (visible.aborted) return;
      setLost(true);
      await sleep(RETRY);
    }
  });
  const timer = setInterval(() => document.hidden && reloadWhere((resource) => resource.background), BACKGROUND);
  signal.addEventListener('abort', () => clearInterval(timer));
}
