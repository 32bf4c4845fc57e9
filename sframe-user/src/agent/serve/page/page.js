// Keeps the page in step with its state, all of which is in the URL's fragment.

import { Clock, byId, count, cpuTime, element } from './common.js';
import { Flame } from './flame.js';
import { Labels } from './labels.js';
import { Timeline } from './timeline.js';

const DEFAULT_SINCE = '15m';

const timeline = new Timeline(byId('timeline'), selectRange);
const labels = new Labels(byId('labels'), byId('label-search'), toggleFilter);
const flame = new Flame(byId('flame'), byId('detail'), (zoom) => change({ zoom }));

// The last answer, and the last request.
let view, clock, request;

const state = () => new URLSearchParams(location.hash.slice(1));

// Leaves out the user and password that the page's own address may have, which `fetch` refuses.
const address = (path) => new URL(path, location.origin + location.pathname);

function change(values, { replace = false } = {}) {
  const next = state();
  for (const [name, value] of Object.entries(values)) {
    next.delete(name);
    [value].flat().filter(Boolean).forEach((one) => next.append(name, one));
  }
  if (String(next) !== String(state())) history[replace ? 'replaceState' : 'pushState'](null, '', `#${next}`);
  update();
}

// Asks again even if the range is spelt as before, since "15m" moves on.
function showRange(since, until) {
  request.query = null;
  change({ since, until });
}

function selectRange(since, until) {
  showRange(clock.exact(since), clock.exact(Math.max(until, since + 1000)));
}

function toggleFilter(condition) {
  const chosen = state().getAll('where');
  change({ where: chosen.includes(condition) ? chosen.filter((it) => it !== condition) : [...chosen, condition] });
}

function update() {
  const query = state();
  ['zoom', 'search'].forEach((name) => query.delete(name));
  if (!query.has('since') && !query.has('until')) query.set('since', DEFAULT_SINCE);
  byId('search').value = state().get('search') ?? '';
  if (String(query) !== request?.query) load(query);
  else if (view) showFlame();
}

async function load(query) {
  request?.controller.abort();
  const own = (request = { query: String(query), controller: new AbortController() });
  showControls(query);
  document.body.ariaBusy = true;
  byId('summary').textContent = 'Reading the store…';
  let problem = '';
  try {
    const response = await fetch(address(`api/view?${query}`), { signal: own.controller.signal });
    if (response.ok) showView(await response.json(), query);
    else problem = await response.text();
  } catch (error) {
    problem = `No answer from the agent (${error.message}). Press Show to try again.`;
  }
  if (own !== request) return;
  Object.assign(byId('error'), { textContent: problem, hidden: !problem });
  if (problem) byId('summary').textContent = '';
  document.body.classList.toggle('stale', Boolean(problem));
  document.body.ariaBusy = false;
}

function showControls(query) {
  for (const name of ['since', 'until']) byId(name).value = query.get(name) ?? '';
  for (const preset of byId('presets').children) {
    preset.ariaPressed = preset.value === query.get('since') && !query.has('until');
  }
  const chip = (condition) => (
    element('button', { title: `Remove ${condition}`, onclick: () => toggleFilter(condition) }, `${condition} ×`)
  );
  byId('filters').replaceChildren(...query.getAll('where').map(chip));
  byId('download').removeAttribute('href');
}

function showView(answer, query) {
  view = answer;
  clock = new Clock(view.utc_offset_seconds);
  const cpu = view.intervals.reduce((sum, interval) => sum + interval.cpu, 0);
  const [since, until] = [view.since, view.until].map((time) => clock.text(time));
  const range = `${since} to ${until.replace(since.slice(0, 11), '')} ${clock.zone}`;
  byId('summary').textContent = `${range} · ${cpuTime(cpu)} of CPU in ${count(view.samples, 'sample')}`;
  const host = view.labels.host?.[0][0];
  if (host) [byId('host').textContent, document.title] = [host, `${host} · sframe`];
  const notes = [...caveats()].join(' ');
  Object.assign(byId('caveats'), { textContent: notes, hidden: !notes });
  Object.assign(byId('empty'), { textContent: whyEmpty(), hidden: cpu > 0 });
  byId('flame').hidden = byId('detail').hidden = cpu === 0;
  if (cpu > 0) byId('download').href = downloadAddress(query);

  timeline.show(view, clock);
  labels.show(view.labels, query.getAll('where'));
  flame.load(view.flame, cpu);
  showFlame();
}

// The intervals on show, however much later the link is followed.
function downloadAddress(query) {
  const fixed = new URLSearchParams(query);
  const middle = ({ start, duration }) => start + Math.floor(duration / 2);
  const [first, last] = [view.intervals[0], view.intervals.at(-1)].map(middle);
  const [since, until] = view.unread_intervals ? [view.since, view.until] : [first, last + 1];
  fixed.set('since', new Date(since).toISOString());
  fixed.set('until', new Date(until).toISOString());
  return address(`api/profile?${fixed}`);
}

function* caveats() {
  const { intervals: { length: read }, unread_intervals: unread, damaged_intervals: damaged } = view;
  if (unread) {
    yield `This is an even sample: ${count(read, 'interval')} of ${(read + unread).toLocaleString('en')}.`;
    yield 'CPU times count only those. Select a shorter range to see every interval.';
  }
  if (damaged) yield `Left out: ${count(damaged, 'damaged interval')}.`;
  if (view.flame.is_pruned) yield 'The smallest frames are left out. A filter or a shorter range brings them back.';
}

function whyEmpty() {
  if (view.oldest === null) return 'Nothing is stored yet. Press Show once the first interval has ended.';
  if (!view.intervals.length) return `Nothing is stored for this range. The store begins at ${clock.text(view.oldest)}.`;
  if (view.intervals.some((interval) => interval.unfiltered_cpu)) return 'No samples in this range match the filters.';
  return 'Nothing that the agent watches ran in this range.';
}

function showFlame() {
  const search = state().get('search') ?? '';
  const share = flame.show(state().get('zoom'), search);
  byId('matches').textContent = search && `${share} matched`;
  byId('reset').disabled = !flame.focus.parent;
}

byId('range').onsubmit = (event) => {
  event.preventDefault();
  showRange(byId('since').value.trim(), byId('until').value.trim());
};
byId('presets').onclick = ({ target }) => target.value && showRange(target.value, '');
byId('widen').onclick = () => {
  if (!view) return;
  const span = view.until - view.since;
  const until = view.until + span;
  showRange(clock.exact(Math.max(view.since - span, 0)), until < Date.now() ? clock.exact(until) : '');
};
byId('reset').onclick = () => change({ zoom: '' });
byId('search').oninput = ({ target }) => change({ search: target.value }, { replace: true });
addEventListener('keydown', (event) => {
  if (event.key === '/' && !event.target.matches('input:not([type=checkbox])')) {
    event.preventDefault();
    byId('search').select();
  }
});
addEventListener('popstate', update);
update();
