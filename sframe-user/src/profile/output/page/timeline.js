// The profile's values over time, and selecting a range by dragging.

import { Clock, byId, hideTooltip, measure, rounded, showTooltip } from './common.js';

/** @import { Interval, View } from './types.js' */
/** @typedef {{start: number, end: number, length: number, cpu: number, unfiltered: number, peak: number}} Bar */

const MARGIN = { left: 46, right: 12, top: 8, bottom: 22 };
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TICK_SECONDS = [
  1, 5, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE,
  HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 30 * DAY,
];
const TICK_PIXELS = 90;
const MIN_BAR_PIXELS = 3;
const MIN_DRAG_PIXELS = 4;

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  node.append(...children);
  return node;
}

/**
 * Cores in use, or else the amount a second.
 * @type {(value: number, milliseconds: number) => number}
 */
const rate = (value, milliseconds) => value / (Math.max(milliseconds, 1) * (measure.unit === 'nanoseconds' ? 1e6 : 1e-3));

/**
 * One bar for each interval, or for each slot of `width` milliseconds where those are wider. A bar
 * has their mean, and the busiest of them as its peak.
 * @type {(intervals: Interval[], peaks: Interval[], width: number) => Bar[]}
 */
function makeBars(intervals, peaks, width) {
  /** @type {Map<number, Bar>} */
  const bars = new Map();
  [...intervals, ...peaks].forEach(({ start, duration, cpu, unfiltered_cpu: unfiltered }, at) => {
    const slot = Math.floor(start / width) * width;
    const own = duration >= width ? { start, end: start + duration } : { start: slot, end: slot + width };
    const bar = bars.get(own.start) ?? { ...own, length: 0, cpu: 0, unfiltered: 0, peak: 0 };
    bars.set(own.start, bar);
    bar.peak = Math.max(bar.peak, rate(cpu, duration));
    if (at >= intervals.length) return;
    bar.length += duration;
    bar.cpu += cpu;
    bar.unfiltered += unfiltered;
  });
  return [...bars.values()].map((bar) => ({ ...bar, cpu: rate(bar.cpu, bar.length), unfiltered: rate(bar.unfiltered, bar.length) }));
}

/** @param {number} cores */
function roundUp(cores) {
  const power = 10 ** Math.floor(Math.log10(cores));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * power >= cores * 0.999) ?? 10);
}

export class Timeline {
  /** @type {View | undefined} */
  view;
  /** @type {number | undefined} Where a drag has begun. */
  anchor;
  /** @type {Bar[]} */
  bars = [];
  brush = shape('rect', {});
  clock = new Clock(0);
  since = 0;
  width = 1;
  timePerPixel = 1;

  /**
   * @param {HTMLElement} box
   * @param {(range: number[], isBase: boolean) => void} onSelect
   */
  constructor(box, onSelect) {
    this.box = box;
    this.unit = measure.unit === 'nanoseconds' ? 'cores' : 'a second';
    if (measure.name !== 'cpu') byId('chart-title').textContent = `${measure.name} a second`;
    box.onpointerdown = (event) => {
      if (event.button !== 0 || !this.view) return;
      this.anchor = this.pointerX(event);
      box.setPointerCapture(event.pointerId);
    };
    box.onpointermove = (event) => this.view && this.follow(event);
    box.onpointerleave = hideTooltip;
    box.onpointerup = (event) => {
      const range = this.anchor !== undefined && this.rangeBetween(this.anchor, this.pointerX(event));
      if (range) onSelect(range, event.shiftKey);
    };
    box.onlostpointercapture = () => {
      this.anchor = undefined;
      this.brush.setAttribute('width', '0');
      hideTooltip();
    };
    new ResizeObserver(() => this.view && this.draw(this.view)).observe(box);
  }

  /** @type {(view: View, clock: Clock) => void} */
  show(view, clock) {
    this.view = view;
    this.clock = clock;
    this.draw(view);
  }

  /** @param {PointerEvent} event */
  pointerX(event) {
    const x = event.clientX - this.box.getBoundingClientRect().left;
    return Math.min(Math.max(x, MARGIN.left), MARGIN.left + this.width);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.since + (x - MARGIN.left) * this.timePerPixel;
  }

  /** @param {number} time */
  xOf(time) {
    return MARGIN.left + Math.min(Math.max((time - this.since) / this.timePerPixel, 0), this.width);
  }

  /** @param {number} x */
  barAt(x) {
    return this.bars.find((bar) => bar.start <= this.timeAt(x) && this.timeAt(x) < bar.end);
  }

  /**
   * A click without a drag takes the bar under it.
   * @type {(anchor: number, x: number) => number[] | undefined}
   */
  rangeBetween(anchor, x) {
    if (Math.abs(x - anchor) >= MIN_DRAG_PIXELS) return [Math.min(x, anchor), Math.max(x, anchor)].map((end) => this.timeAt(end));
    const bar = this.barAt(x);
    // A little inside it, so that rounding takes in no neighbour.
    return bar && [bar.start + 2, bar.end - 2];
  }

  /** @param {PointerEvent} event */
  follow(event) {
    const x = this.pointerX(event);
    const bar = this.barAt(x);
    if (this.anchor !== undefined) {
      this.brush.setAttribute('x', String(Math.min(x, this.anchor)));
      this.brush.setAttribute('width', String(Math.abs(x - this.anchor)));
    }
    const whole = bar && bar.cpu < bar.unfiltered ? ` of ${rounded(bar.unfiltered)}` : '';
    const peak = bar && bar.peak > bar.cpu * 1.01 ? `, and ${rounded(bar.peak)} at the peak` : '';
    const title = bar ? `${rounded(bar.cpu)}${whole} ${this.unit}${peak}` : 'Nothing stored';
    showTooltip(event, title, `${this.clock.text(this.timeAt(x))} ${this.clock.zone}`);
  }

  /** @param {View} view */
  draw({ since, until, intervals, peaks, base }) {
    this.since = since;
    this.width = Math.max(this.box.clientWidth - MARGIN.left - MARGIN.right, 1);
    this.timePerPixel = (until - since) / this.width;
    this.bars = makeBars(intervals, peaks, MIN_BAR_PIXELS * this.timePerPixel);

    const floor = this.box.clientHeight - MARGIN.bottom;
    const top = roundUp(Math.max(...this.bars.map((bar) => Math.max(bar.unfiltered, bar.peak)), 0) || 1);
    const yOf = (/** @type {number} */ cores) => floor - (cores / top) * (floor - MARGIN.top);
    const grid = [0, top / 2, top].flatMap((cores) => [
      shape('line', { x1: MARGIN.left, x2: MARGIN.left + this.width, y1: yOf(cores), y2: yOf(cores) }),
      shape('text', { x: MARGIN.left - 6, y: yOf(cores) + 4, 'text-anchor': 'end' }, rounded(cores)),
    ]);
    const areas = /** @type {const} */ (['unfiltered', 'peak', 'cpu']).map((series) => {
      // An idle interval keeps a sliver, which tells it from a time when the agent was not running.
      const outline = (/** @type {Bar} */ bar) => `M${this.xOf(bar.start)} ${floor}V${yOf(bar[series]) - 1}H${this.xOf(bar.end)}V${floor}Z`;
      return shape('path', { class: series, d: this.bars.map(outline).join('') });
    });
    this.brush = shape('rect', { class: 'brush', y: MARGIN.top, height: floor - MARGIN.top });
    const [left, right] = (base?.range ?? [since, since]).map((time) => this.xOf(time));
    const band = shape('rect', { class: 'base', x: left, width: right - left, y: MARGIN.top, height: floor - MARGIN.top });
    const parts = [...grid, ...areas, band, ...this.ticks(floor, until), this.brush];
    this.box.replaceChildren(shape('svg', { role: 'img', 'aria-label': 'The profile over time' }, ...parts));
  }

  /**
   * @param {number} floor
   * @param {number} until
   */
  *ticks(floor, until) {
    const least = (TICK_PIXELS * this.timePerPixel) / 1000;
    const seconds = TICK_SECONDS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
    const [step, { offset }] = [seconds * 1000, this.clock];
    for (let time = Math.ceil((this.since + offset) / step) * step - offset; time < until; time += step) {
      const [date, clock] = this.clock.text(time).split(' ');
      const text = clock === '00:00:00' ? date : clock.slice(0, seconds < MINUTE ? 8 : 5);
      const x = this.xOf(time);
      yield shape('line', { x1: x, x2: x, y1: floor, y2: floor + 4 });
      if (x < MARGIN.left + this.width - 20) yield shape('text', { x, y: floor + 16, 'text-anchor': 'middle' }, text);
    }
  }
}
