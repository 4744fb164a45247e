// What an agent spends on its models, beside its budget.
import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { compact, date, joined, now, plural } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { advice, ago, card, select } from './parts.js';

const HOUR = 3_600_000;
const periods = [['24', 'Last day'], ['168', 'Last week'], ['720', 'Last 30 days']];

const tokens = (spent) => `${spent.estimated ? '≈' : ''}${compact(spent.tokens)}`;

// usageCell is an agent's entry in the fleet's column. Counts that are missing are not shown as zero.
export function usageCell({ usage }) {
  if (!usage) return null;
  if (!usage.last_call) return h('span.muted', { title: usage.note }, usage.current ? 'No calls yet' : 'Not known');
  const limit = usage.budget.tokens_per_day;
  return h('div.spent', tokens(usage.day), limit > 0 && ` of ${compact(limit)}`,
    h('p.muted', usage.current ? `${tokens(usage.hour)} in an hour` : 'out of date'));
}

function gauge(label, value, limit, shown = compact(value)) {
  const share = limit > 0 && Math.min(100, (100 * value) / limit);
  return h('div.gauge',
    h('p', h('span.muted', label), h('span', shown, limit > 0 && ` of ${compact(limit)}`)),
    limit > 0 && h('div.meter', h('i', { class: share >= 100 ? 'bad' : share >= 80 ? 'warn' : 'accent', style: { width: `${share}%` } })));
}

// bars draws one bar for each hour in which a model was called, and the limit as a dashed line.
function bars(name, values, count, limit, limitName) {
  const first = Math.floor(now() / HOUR) - count + 1;
  const shown = values.filter(([hour]) => hour >= first);
  const peak = Math.max(0, ...shown.map(([, value]) => value));
  const top = Math.max(1, peak, limit ?? 0) * 1.1;
  const y = (value) => 100 - (100 * value) / top;
  return h('figure.chart.bars',
    h('figcaption', h('span', name), h('span.muted', joined(peak > 0 ? `peak ${compact(peak)}` : 'no calls', limit > 0 && `${limitName} ${compact(limit)}`))),
    h('svg.plot', { viewBox: `0 0 ${count} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': name },
      shown.map(([hour, value]) =>
        h('rect', { key: hour, x: hour - first + 0.1, width: 0.8, y: y(value), height: 100 - y(value) }, h('title', `${date(hour * HOUR)}: ${plural(value, 'token')}`))),
      limit > 0 && h('path.limit', { d: `M0 ${y(limit)}H${count}` })));
}

export function usagePanel(signal, current) {
  let hours = []; // [hours since 1970, a row for each model]
  let period = '24';
  const loaded = (data) => (hours = [...Map.groupBy(data.hours ?? [], (row) => Math.floor(Date.parse(row.hour) / HOUR))]);
  const history = watch(signal, () => current()?.usage?.current && path`agents/${current().name}/usage`, { on: 'agents', every: () => 15_000, loaded });
  const series = (combine) => hours.map(([hour, rows]) => [hour, rows.reduce(combine, 0)]);

  return () => {
    const { usage } = current();
    if (!usage) return null;
    const { hour, day, budget } = usage;
    const known = usage.current || usage.last_call;
    return card('Model usage', history.data && select('Period', period, periods, (value) => (period = value)),
      h('div.prose',
        !usage.current && h('p.error', 'Its gateway does not answer, so the counts are old or missing.'),
        history.error && h('p.error', advice(history.error.message)),
        h('p.muted', advice(usage.note)),
        known && [
          gauge('Tokens, last hour', hour.tokens, budget.tokens_per_hour, tokens(hour)),
          gauge('Tokens, last day', day.tokens, budget.tokens_per_day, tokens(day)),
          gauge('Requests, last hour', hour.requests, budget.requests_per_hour),
          gauge('Context', usage.context, usage.rollover_at),
        ],
        usage.last_call && h('p.muted.by', 'Last call ', ago(usage.last_call))),
      hours.length > 0 && [
        bars('Tokens an hour', series((sum, row) => sum + row.tokens), Number(period), budget.tokens_per_hour, 'budget'),
        bars('Largest context', series((most, row) => Math.max(most, row.context)), Number(period), usage.rollover_at, 'rollover'),
      ]);
  };
}
