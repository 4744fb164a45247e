// Audit entries in words.
import { capital, joined, plural, spaced } from '../lib/format.js';
import { countWords, opLook, outcomeLook, reasonWords } from '../lib/words.js';

const alarming = ['refused', 'raised', 'unavailable', 'forced', 'broken', 'expired', 'cancelled', 'killed', 'exited', 'gave_up', 'lost'];
const titles = { fleet_agent: 'Part of a run', dependency: 'For an operation on another agent', notify: 'Notification' };

export const entryTitle = ({ action }) => titles[action] ?? capital(spaced(action));

export function entryLook({ outcome, details }) {
  if (details.total !== undefined) return opLook({ state: outcome, result: details });
  if (outcome === 'crashed') return ['bad', 'cross', 'Crashed'];
  if (alarming.includes(outcome)) return ['warn', 'warning', capital(spaced(outcome))];
  if (outcome === 'requested' || outcome === 'pending') return ['quiet', 'clock', capital(outcome)];
  return outcomeLook({ outcome, reason: details.reason });
}

export const entryDetails = ({ action, details }) =>
  joined(
    details.total !== undefined && countWords(details),
    details.stopped_early && spaced(details.stopped_early),
    reasonWords(details.reason),
    details.message ?? (details.code && spaced(details.code)),
    details.exit_code !== undefined && `exit ${details.exit_code}`,
    details.oom && 'out of memory',
    details.changed?.join(', '),
    details.image,
    details.key,
    details.name && details.role ? `${details.name} (${details.role})` : (details.name ?? details.role),
    details.force && 'forced',
    details.degraded && 'degraded',
    details.dropped > 0 && (action === 'store' || action === 'notify' ? `${plural(details.dropped, 'entry', 'entries')} lost` : `and ${details.dropped} more like it`),
  );
