// Times, sizes and other people's text, made fit to read.

let skew = 0;

// Ages and deadlines are told by the server's clock, whatever this device's says.
export const setClock = (serverTime) => (skew = Date.parse(serverTime) - Date.now());
export const now = () => Date.now() + skew;

export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

// precise is duration for stretches that are often short, such as downtime.
export function precise(ms) {
  if (ms < 60_000) return `${(Math.max(0, ms) / 1000).toFixed(1)}s`;
  return ms < 3_600_000 ? `${duration(ms)} ${duration(ms % 60_000)}` : duration(ms);
}

export const since = (time) => duration(now() - Date.parse(time));
export const until = (time) => duration(Date.parse(time) - now());

const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
export const clock = (time) => timeOfDay.format(new Date(time));
export const date = (time) => dateAndTime.format(new Date(time));

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  const size = count / 1024 ** power;
  return `${size.toFixed(power && size < 10 ? 1 : 0)}\u00a0${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 }).format;
export const percent = (value) => `${value.toFixed(value < 10 ? 1 : 0)}%`;
export const plural = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;
export const spaced = (code) => code.replaceAll('_', ' ');
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joined = (...parts) => parts.filter(Boolean).join(' · ');
export const sentences = (text) => text.split(/(?<=\.) (?=\p{Lu})/u);
export const shortID = (id) => id.replace('sha256:', '').slice(0, 12);

// visible spells out the characters that would hide or reorder text: controls other than tab and
// the ends of lines, and the overrides of writing direction.
export function visible(text) {
  return text.replaceAll('\r\n', '\n').replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, '0')}`;
  });
}

// inProject is an agent's name where its project's is shown already, and room is short.
export const inProject = (name, project) => (name.startsWith(`${project}-`) ? name.slice(project.length + 1) : name);
