// Keeps the page in step with its state.

import { Clock, amount, byId, count, element, field, measure, notify, percent, redraw } from './common.js';
import { Flame } from './flame.js';
import { Labels } from './labels.js';
import { state, store, typedTimes } from './state.js';
import { Tables } from './tables.js';
import { Timeline } from './timeline.js';

/** @import { Source, View } from './types.js' */
/** @import { Values } from './state.js' */

const DEFAULT_SINCE = '15m';
const TIMES = ['since', 'until', 'base-since', 'base-until'];
const PATTERNS = ['focus', 'ignore'];
// The rest of the state changes only how an answer is shown.
const ASKED = [...TIMES, ...PATTERNS, 'where', 'by', 'normalize'];

function currentQuery() {
  const all = state();
  return new URLSearchParams(ASKED.flatMap((name) => all.getAll(name).map((value) => [name, value])));
}

export class Page {
  /** @type {View | undefined} */
  view;
  /** @type {{query: string, controller: AbortController} | undefined} */
  request;
  clock = new Clock(0);
  isTypingSearch = false;

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    Object.assign(measure, { name: source.name, unit: source.unit });
    document.body.classList.toggle('file', !source.isLive);
    document.body.classList.toggle('timeless', !source.hasTimes);
    const toggle = (/** @type {string} */ condition) => this.toggleFilter(condition);
    this.timeline = new Timeline(byId('timeline'), (range, isBase) => this.selectRange(range, isBase));
    this.labels = new Labels(byId('labels'), field('label-search'), toggle);
    this.flame = new Flame(byId('flame'), byId('detail'), (zoom) => this.change({ zoom }));
    this.tables = new Tables((values) => this.change(values), toggle);
    this.listen();
    this.update();
  }

  /** @type {(values: Values, replace?: boolean) => void} */
  change(values, replace = false) {
    store(values, { replace });
    this.isTypingSearch = 'search' in values;
    this.update();
  }

  /**
   * Asks again even if the range is spelt as before, since "15m" moves on.
   * @param {Values} values
   */
  ask(values) {
    if (this.request) this.request.query = '-';
    this.change(values);
  }

  /** @type {(range: number[], isBase: boolean) => void} */
  selectRange([start, end], isBase) {
    const [since, until] = [start, Math.max(end, start + 1)].map((time) => this.clock.exact(Math.round(time)));
    this.change(isBase ? { 'base-since': since, 'base-until': until } : { since, until });
  }

  /** @param {string} condition */
  toggleFilter(condition) {
    const chosen = state().getAll('where');
    this.change({ where: chosen.includes(condition) ? chosen.filter((it) => it !== condition) : [...chosen, condition] });
  }

  update() {
    const query = currentQuery();
    field('search').value = state().get('search') ?? '';
    if (String(query) !== this.request?.query) this.load(query);
    else this.showChoices();
  }

  /** @param {URLSearchParams} query */
  async load(query) {
    this.request?.controller.abort();
    const own = (this.request = { query: String(query), controller: new AbortController() });
    if (this.source.isLive && !query.has('since') && !query.has('until')) query.set('since', DEFAULT_SINCE);
    this.showControls(query);
    document.body.ariaBusy = 'true';
    byId('summary').textContent = 'Reading…';
    let problem;
    try {
      const view = await this.source.view(query, own.controller.signal);
      if (own !== this.request) return;
      this.showView(view, query);
      problem = view.unknown_key ?? '';
      if (this.source.isLive) this.pin(view, query);
      own.query = String(currentQuery());
    } catch (error) {
      if (own !== this.request) return;
      problem = /** @type {Error} */ (error).message;
      byId('summary').textContent = '';
    }
    notify('error', problem);
    document.body.classList.toggle('stale', Boolean(problem));
    document.body.ariaBusy = 'false';
  }

  /**
   * Puts the exact times into the address, so that it shows others the same.
   * @type {(view: View, query: URLSearchParams) => void}
   */
  pin(view, query) {
    const times = [view.since, view.until, ...(view.base?.range ?? [])];
    const exact = Object.fromEntries(times.map((time, at) => [TIMES[at], this.clock.exact(time)]));
    const typed = Object.fromEntries(Object.keys(exact).map((name) => [name, typedTimes()[name] ?? query.get(name) ?? '']));
    store(exact, { replace: true, typed });
  }

  /** @param {URLSearchParams} query */
  showControls(query) {
    for (const name of [...TIMES, ...PATTERNS]) field(name).value = typedTimes()[name] ?? query.get(name) ?? '';
    for (const preset of byId('presets').querySelectorAll('button')) {
      preset.ariaPressed = String(preset.value === field('since').value && !field('until').value);
    }
    const isCompared = query.has('base-since') || query.has('base-until');
    byId('comparison').hidden = !isCompared;
    byId('compare').ariaPressed = String(isCompared);
    field('normalize').checked = query.has('normalize');
    const chip = (/** @type {string} */ value) => element(
      'button',
      { value, title: `Remove ${value}`, onclick: () => this.toggleFilter(value) },
      element('span', { className: 'name' }, value),
      ' ×',
    );
    redraw(byId('filters'), query.getAll('where').map(chip));
    byId('download').removeAttribute('href');
  }

  /** @type {(view: View, query: URLSearchParams) => void} */
  showView(view, query) {
    this.view = view;
    this.clock = new Clock(view.utc_offset_seconds);
    const { total, unfiltered, samples, base } = view;
    const kind = measure.name === 'cpu' ? 'of CPU' : measure.name;
    const parts = [
      view.until > view.since + 1 && this.clock.range([view.since, view.until]),
      `${amount(total)} ${kind}${samples === undefined ? '' : ` in ${count(samples, 'sample')}`}`,
      total < unfiltered && `${percent(total, unfiltered)} kept`,
      base && `the base has ${amount(base.total)}${base.scale === 1 ? '' : `, scaled by ${base.scale.toFixed(3)}`}`,
    ];
    byId('summary').textContent = parts.filter(Boolean).join(' · ');
    const host = view.labels.host?.[0][0];
    if (host) [byId('host').textContent, document.title] = [host, `${host} · sframe`];
    notify('caveats', [...caveats(view, this.clock)].join(' '));
    notify('empty', total ? '' : whyEmpty(view, this.clock));
    byId('flame').hidden = byId('detail').hidden = !total;
    if (total && this.source.download) byId('download').setAttribute('href', this.source.download(query, view));

    this.timeline.show(view, this.clock);
    this.labels.show(view.labels, query.getAll('where'));
    this.flame.load(view);
    this.showChoices();
  }

  showChoices() {
    if (!this.view) return;
    const search = state().get('search')?.trim() ?? '';
    const share = this.flame.show(state().get('zoom'), search, state().get('function'));
    byId('matches').textContent = search && `${share} matched`;
    field('reset').disabled = !this.flame.focus.parent;
    this.tables.show(this.view, state());
  }

  listen() {
    /** @type {(form: string, names: string[]) => void} */
    const submit = (form, names) => byId(form).addEventListener('submit', (event) => {
      event.preventDefault();
      this.ask(Object.fromEntries(names.map((name) => [name, field(name).value.trim()])));
    });
    submit('range', TIMES);
    submit('comparison', TIMES);
    submit('patterns', PATTERNS);
    for (const preset of byId('presets').querySelectorAll('button')) {
      preset.onclick = () => this.ask({ since: preset.value, until: '' });
    }
    byId('widen').onclick = () => {
      if (!this.view) return;
      const span = this.view.until - this.view.since;
      const until = this.view.until + span;
      const since = this.clock.exact(Math.max(this.view.since - span, 0));
      this.ask({ since, until: until < Date.now() ? this.clock.exact(until) : '' });
    };
    // At first the base is the range just before.
    byId('compare').onclick = () => {
      if (!byId('comparison').hidden) this.change({ 'base-since': '', 'base-until': '', normalize: '' });
      else if (this.view) this.selectRange([Math.max(2 * this.view.since - this.view.until, 0), this.view.since], true);
    };
    byId('normalize').onchange = () => this.change({ normalize: field('normalize').checked ? '1' : '' });
    byId('reset').onclick = () => this.change({ zoom: '' });
    // One search is one step back, however many letters it has.
    byId('search').oninput = () => this.change({ search: field('search').value }, this.isTypingSearch);
    byId('search').onchange = () => void (this.isTypingSearch = false);
    addEventListener('keydown', (event) => {
      if (event.key === '/' && !(/** @type {Element} */ (event.target).matches('input:not([type=checkbox])'))) {
        event.preventDefault();
        field('search').select();
      }
    });
    addEventListener('popstate', () => {
      this.isTypingSearch = false;
      this.update();
    });
  }
}

/**
 * @param {View} view
 * @param {Clock} clock
 */
function* caveats(view, clock) {
  const { counted, coarsest_step: step, damaged_files: damaged } = view;
  if (step && counted) {
    yield `Older time is in steps of up to ${count(Math.ceil(step / 60000), 'minute')}. This counts all of ${clock.range(counted)}.`;
  }
  if (damaged) yield `Left out: ${count(damaged, 'damaged file')}.`;
  if (view.base?.total === 0) yield 'The base has no samples.';
  if (view.flame.is_pruned || view.lacks_light_functions) {
    yield 'The smallest frames are left out. A filter or a shorter range brings them back.';
  }
}

/** @type {(view: View, clock: Clock) => string} */
function whyEmpty({ stored, since, until, intervals, unfiltered }, clock) {
  if (unfiltered) return 'No samples in this range match the filters.';
  if (intervals.length) return 'Nothing that was watched ran in this range.';
  if (!stored) return 'Nothing is stored yet. Press Show once the first interval has ended.';
  const start = 'Nothing is stored for this range';
  if (until <= stored[0]) return `${start}. The store begins at ${clock.text(stored[0])}.`;
  if (since >= stored[1]) return `${start}. The latest interval ended at ${clock.text(stored[1])}.`;
  return `${start}: nothing was recorded then. The store runs from ${clock.range(stored)}.`;
}
