// Groups: services that are stopped, saved, upgraded and rewound as one.

// byGroup returns [group, members] for each group, and ['', [item]] for each agent alone, in the order of the first of each.
export const byGroup = (items) => [...Map.groupBy(items, (item) => item.group || item).values()].map((members) => [members[0].group ?? '', members]);

// rowsOf returns the rows of an operation on one agent: its own, and its mates'.
export const rowsOf = ({ agent, result, error }) => [{ ...result, agent, error }, ...(result.mates ?? [])];

export const isCulprit = (row) => Boolean(row.error) && !row.culprit && ['rolled_back', 'failed'].includes(row.outcome);

// A member that only followed another back, and is up again, has nothing to add.
export const onlyFollowed = (row) => Boolean(row.culprit) && row.outcome === 'rolled_back' && !row.not_back;

// groupLook says first what state a group is in.
export function groupLook(group, members, plan) {
  const those = (test) => members.filter(test).map((row) => row.agent).join(' and ');
  const [name, culprits, down] = [`The group ${group}`, those(isCulprit) || 'a member', those((row) => row.not_back)];
  const wentBack = those((row) => row.outcome === 'rolled_back' && row.error);
  const changes = those((row) => !['skipped', 'unchanged'].includes(row.outcome));
  const failed = those((row) => row.error);
  if (plan) return ['quiet', 'runs', `${name} would ${failed || !changes ? 'be left as it is' : 'change as one'}`];
  if (wentBack && down) return ['bad', 'cross', `${name} is not up: it went back because ${culprits} failed, and ${down} did not come up again`];
  if (wentBack) return ['bad', 'undo', `${name} is back on what it ran before, because ${culprits} failed`];
  if (!changes) return ['warn', 'dash', `${name} was left as it is`];
  return failed ? ['bad', 'cross', `${name} did not change as asked`] : ['ok', 'check', `${name} changed as one`];
}
