// Audit entries in words.
import { capital, joined, spaced } from '../lib/format.js';
import { countWords, opLook, outcomeLook, reasonWords } from '../lib/words.js';

const alarming = ['refused', 'raised', 'unavailable', 'forced', 'broken', 'expired', 'cancelled'];

export function entryLook({ outcome, details }) {
  if (details.total !== undefined) return opLook({ state: outcome, result: details });
  if (alarming.includes(outcome)) return ['warn', 'warning', capital(outcome)];
  if (outcome === 'requested' || outcome === 'pending') return ['quiet', 'clock', capital(outcome)];
  return outcomeLook({ outcome, reason: details.reason });
}

export const entryDetails = ({ details }) =>
  joined(
    details.total !== undefined && countWords(details),
    details.stopped_early && spaced(details.stopped_early),
    reasonWords(details.reason),
    details.message ?? (details.code && spaced(details.code)),
    details.exit_code !== undefined && `exit ${details.exit_code}`,
    details.changed?.join(', '),
    details.image,
    details.key,
    details.name && details.role ? `${details.name} (${details.role})` : (details.name ?? details.role),
    details.force && 'forced',
    details.degraded && 'degraded',
    details.dropped > 0 && `${details.dropped} entries dropped`,
  );
