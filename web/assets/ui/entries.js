// Audit entries in words.
import { capital, joined, plural, spaced } from '../lib/format.js';
import { countWords, opLook, outcomeLook, reasonWords, versionWords } from '../lib/words.js';

const alarming = ['refused', 'raised', 'unavailable', 'forced', 'broken', 'expired', 'cancelled', 'killed', 'exited', 'gave_up', 'lost', 'accepted', 'unpaused', 'not_kept'];
const titles = {
  fleet_agent: 'Part of a run', dependency: 'For an operation on another agent', notify: 'Notification', checkpoint_restore: 'Restore',
  probation: 'Probation rollback', probation_end: 'End of probation', release: 'New release',
};
const dataWords = {
  restored: 'rewound to',
  failed: 'could not be rewound to',
  accepted: 'left half restored to',
  exported: 'a copy of',
  removed: 'the checkpoint',
};

export const entryTitle = ({ action }) => titles[action] ?? capital(spaced(action));

export function entryLook({ action, outcome, details }) {
  if (action === 'release') return ['accent', 'up', 'Available'];
  if (details.total !== undefined) return opLook({ state: outcome, result: details });
  if (action === 'probation' && outcome === 'recreated') return ['warn', 'undo', 'Rolled back'];
  if (outcome === 'crashed') return ['bad', 'cross', 'Crashed'];
  if (alarming.includes(outcome)) return ['warn', 'warning', capital(spaced(outcome))];
  if (outcome === 'requested' || outcome === 'pending') return ['quiet', 'clock', capital(outcome)];
  return outcomeLook({ outcome, reason: details.reason, changed: details.changed });
}

function nameWords(action, outcome, { name, role }) {
  if (name && action === 'data' && dataWords[outcome]) return `${dataWords[outcome]} ${name}`;
  return name && role ? `${name} (${role})` : (name ?? role);
}

export const entryDetails = ({ action, outcome, details }) =>
  joined(
    action === 'data' && outcome === 'unpaused' && 'a checkpoint was cut off, and may have left it paused',
    details.total !== undefined && countWords(details),
    details.stopped_early && details.stopped_early !== 'agent_failed' && spaced(details.stopped_early),
    reasonWords(details.reason),
    versionWords(details),
    details.message ?? (details.code && spaced(details.code)),
    details.exit_code !== undefined && `exit ${details.exit_code}`,
    details.oom && 'out of memory',
    details.changed?.join(', '),
    details.image,
    details.key,
    nameWords(action, outcome, details),
    details.force && 'forced',
    details.degraded && 'degraded',
    details.dropped > 0 && (action === 'store' || action === 'notify' ? `${plural(details.dropped, 'entry', 'entries')} lost` : `and ${details.dropped} more like it`),
  );
