// Calls to drover's JSON API. Addresses are relative, so the page also works under a proxy's path.

// A Problem is the server's refusal. Any other error means that it could not be reached.
export class Problem extends Error {
  constructor(body) {
    super(body.detail);
    this.code = body.code;
  }
}

export const explain = (error) =>
  error instanceof Problem ? error.message : 'drover did not answer. Check that it is running, then try again.';

// path`agents/${name}` keeps each value within its own segment.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// withQuery appends the parameters that have a value.
export function withQuery(address, parameters) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return query ? `${address}?${query}` : address;
}

// A browser sends the sign-in's cookie to every port of this host, and so to agents' own pages. The
// cookie therefore counts only beside a secret in localStorage, which no other origin can read.
export const SECRET = `secret ${location.pathname}`;

// request returns the response of a call that succeeded.
export async function request(method, route, { body, signal } = {}) {
  const response = await fetch(`api/v1/${route}`, {
    method,
    signal,
    cache: 'no-store',
    headers: { 'Drover-Secret': localStorage.getItem(SECRET) ?? '', ...(body && { 'Content-Type': 'application/json' }) },
    body: body && JSON.stringify(body),
  });
  if (response.ok) return response;
  throw new Problem(await response.json()); // a proxy's error page is not JSON, and so no Problem
}

async function call(method, route, options) {
  const response = await request(method, route, options);
  return response.status === 204 ? null : response.json();
}

export const get = (route, signal = AbortSignal.timeout(20_000)) => call('GET', route, { signal });
export const post = (route, body = {}) => call('POST', route, { body });
export const remove = (route) => call('DELETE', route);

export function save(filename, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement('a'), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}

// download saves a route's reply as a file. A plain link would not carry the secret.
export const download = async (filename, route) => save(filename, await (await request('GET', route)).blob());

// dryRun returns the finished operation of a request that changes nothing, and reports it while it runs.
export async function dryRun(route, body, signal, report) {
  let op = await post(`${route}?wait=1s`, { ...body, dry_run: true });
  while (!op.finished_at) {
    report(op);
    op = await get(`${path`operations/${op.id}`}?wait=1s`, signal);
  }
  return op;
}
