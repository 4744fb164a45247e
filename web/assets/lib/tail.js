// Follows an agent's output across restarts, new containers and outages, without repeating a line.
import { Problem, get, path, request, withQuery } from './api.js';
import { redraw } from './dom.js';
import { connection, sleep, whileVisible } from './live.js';
import { isUp } from './words.js';

export const KEPT = 2000;
const LONGEST = 16_384; // characters of one line

const clip = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text);

function parse(raw, fallback) {
  const [, time = fallback, text] = raw.match(/^(?:(\d{4}-\d\d-\d\dT[\d:.]+Z) )?(.*?)\r?$/s);
  return { time, text: clip(text) };
}

// readLines returns what an agent has printed so far, without following it.
export async function readLines(name, query, signal) {
  const response = await request('GET', withQuery(path`agents/${name}/logs`, query), { signal });
  const text = (await response.text()).replace(/\n$/, '');
  let last = '';
  return (text ? text.split(/\r?\n/) : []).map((raw, id) => {
    const line = query.timestamps ? parse(raw, last) : { text: clip(raw) };
    last = line.time;
    return { id, ...line };
  });
}

// mergedTail is tail for several agents, whose names its lines carry. It asks them in turn, since a
// stream for each would use up the browser's six connections.
export function mergedTail(signal, agents) {
  const log = { lines: [], count: 0, error: null, opened: false };
  const newest = new Map(); // by agent

  async function read(name, visible) {
    const seen = newest.get(name) ?? '';
    const lines = (await readLines(name, { timestamps: true, tail: seen ? KEPT : 200, since: seen }, visible)).filter((line) => line.time > seen);
    if (!lines.length) return;
    newest.set(name, lines.at(-1).time);
    const merged = [...log.lines, ...lines.map((line) => ({ ...line, id: log.count++, agent: name }))];
    log.lines = merged.sort((a, b) => (a.time > b.time) - (a.time < b.time)).slice(-KEPT);
  }

  whileVisible(signal, async (visible) => {
    for (; !visible.aborted; await sleep(Math.max(2000, 100 * agents().length))) {
      if (connection.lostAt) continue;
      let failure = null;
      for (const { name } of agents().filter((agent) => agent.container_id)) {
        await read(name, visible).catch((error) => error instanceof Problem && (failure = error));
      }
      Object.assign(log, { error: failure, opened: true });
      redraw();
    }
  });
  return log;
}

// tail returns { lines, count, error }, kept current until signal aborts. A line is
// { id, time, text }, or { id, mark } where it started again. agent() is the agent as it is now.
export function tail(signal, agent) {
  const log = { lines: [], count: 0, error: null, opened: false };
  let newest = ''; // the time of the last line; the engine's fixed-width times sort as text
  let previous; // the agent, when its output was last opened

  function add(line) {
    log.lines.push({ id: log.count++, ...line });
  }

  function markStart(current) {
    if (!current.started_at) return;
    if (previous && previous.started_at !== current.started_at) {
      add({ mark: previous.container_id === current.container_id ? 'Started again' : 'Started in another container' });
    }
    previous = current;
  }

  async function read(name, visible) {
    const seen = newest;
    const route = withQuery(path`agents/${name}/logs`, { follow: true, timestamps: true, tail: seen ? KEPT : 500, since: seen });
    const response = await request('GET', route, { signal: visible });
    Object.assign(log, { error: null, opened: true });
    markStart(await get(path`agents/${name}`, visible)); // the page's copy may be older than this stream
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const take = (raw) => {
      const { time, text } = parse(raw, newest);
      if (seen && time <= seen) return;
      newest = time;
      add({ time, text });
    };
    let rest = '';
    for (let chunk; !(chunk = await reader.read()).done; redraw()) {
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop().slice(0, 2 * LONGEST);
      lines.forEach(take);
      log.lines = log.lines.slice(-KEPT);
    }
    if (rest) take(rest);
  }

  whileVisible(signal, async (visible) => {
    let finished; // the run of a container that has been read to its end
    for (; !visible.aborted; await sleep(1000)) {
      const current = agent();
      const run = `${current?.container_id} ${current?.started_at} ${current?.last_exit?.at}`;
      const reachable = current?.container_id && current.state !== 'unknown' && !connection.lostAt;
      if (!reachable || (run === finished && !isUp(current))) continue;
      const attempt = new AbortController();
      try {
        await read(current.name, AbortSignal.any([visible, attempt.signal]));
        finished = run;
      } catch (error) {
        if (error instanceof Problem) log.error = error;
      }
      attempt.abort();
      redraw();
    }
  });
  return log;
}
