// CPU over time, and selecting a range by dragging.

import { hideTooltip, rounded, showTooltip } from './common.js';

const MARGIN = { left: 46, right: 12, top: 8, bottom: 22 };
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TICK_SECONDS = [
  1, 5, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE,
  HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 30 * DAY,
];
const TICK_PIXELS = 90;
const MIN_BAR_PIXELS = 3;
const MIN_DRAG_PIXELS = 4;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

// One bar for each interval, or for each slot of `width` milliseconds where those are wider.
function makeBars(intervals, width) {
  const bars = [];
  for (const { start, duration, cpu, unfiltered_cpu: unfiltered } of intervals) {
    const slot = Math.floor(start / width) * width;
    const own = duration >= width ? { start, end: start + duration } : { start: slot, end: slot + width };
    if (bars.at(-1)?.start !== own.start) bars.push({ ...own, nanoseconds: 0, cpu: 0, unfiltered: 0 });
    const bar = bars.at(-1);
    bar.nanoseconds += Math.max(duration, 1) * 1e6;
    bar.cpu += cpu;
    bar.unfiltered += unfiltered;
  }
  return bars.map(({ start, end, nanoseconds, cpu, unfiltered }) => (
    { start, end, cpu: cpu / nanoseconds, unfiltered: unfiltered / nanoseconds }
  ));
}

function roundUp(cores) {
  const power = 10 ** Math.floor(Math.log10(cores));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= cores * 0.999);
}

export class Timeline {
  constructor(box, onSelect) {
    this.box = box;
    box.onpointerdown = (event) => {
      if (event.button !== 0 || !this.view) return;
      this.anchor = this.pointerX(event);
      box.setPointerCapture(event.pointerId);
    };
    box.onpointermove = (event) => this.view && this.follow(event);
    box.onpointerleave = hideTooltip;
    box.onpointerup = (event) => {
      const range = this.anchor !== undefined && this.rangeTo(this.pointerX(event));
      if (range) onSelect(...range);
    };
    box.onlostpointercapture = () => {
      this.anchor = undefined;
      this.brush.setAttribute('width', 0);
      hideTooltip();
    };
    new ResizeObserver(() => this.view && this.draw()).observe(box);
  }

  show(view, clock) {
    Object.assign(this, { view, clock });
    this.draw();
  }

  pointerX(event) {
    const x = event.clientX - this.box.getBoundingClientRect().left;
    return Math.min(Math.max(x, MARGIN.left), MARGIN.left + this.width);
  }

  timeAt(x) {
    return this.view.since + (x - MARGIN.left) * this.timePerPixel;
  }

  xOf(time) {
    return MARGIN.left + Math.min(Math.max((time - this.view.since) / this.timePerPixel, 0), this.width);
  }

  barAt(x) {
    return this.bars.find((bar) => bar.start <= this.timeAt(x) && this.timeAt(x) < bar.end);
  }

  // A click without a drag takes the bar under it.
  rangeTo(x) {
    if (Math.abs(x - this.anchor) >= MIN_DRAG_PIXELS) {
      return [Math.min(x, this.anchor), Math.max(x, this.anchor)].map((end) => this.timeAt(end));
    }
    const bar = this.barAt(x);
    // A second inside it, so that rounding takes in no neighbour.
    return bar && [bar.start + 1000, bar.end - 1000];
  }

  follow(event) {
    const x = this.pointerX(event);
    const bar = this.barAt(x);
    if (this.anchor !== undefined) {
      this.brush.setAttribute('x', Math.min(x, this.anchor));
      this.brush.setAttribute('width', Math.abs(x - this.anchor));
    }
    const cores = bar && `${rounded(bar.cpu)}${bar.cpu < bar.unfiltered ? ` of ${rounded(bar.unfiltered)}` : ''} cores`;
    showTooltip(event, cores ?? 'Nothing stored', `${this.clock.text(this.timeAt(x))} ${this.clock.zone}`);
  }

  draw() {
    const { since, until, intervals, unread_intervals: unread } = this.view;
    this.width = Math.max(this.box.clientWidth - MARGIN.left - MARGIN.right, 1);
    this.timePerPixel = (until - since) / this.width;
    // Where only some intervals were read, slots must be wide enough for each to get one.
    const meanDuration = intervals.reduce((sum, it) => sum + it.duration, 0) / intervals.length;
    const spacing = unread && intervals.length ? 2 * meanDuration * (1 + unread / intervals.length) : 0;
    this.bars = makeBars(intervals, Math.max(MIN_BAR_PIXELS * this.timePerPixel, spacing));

    const floor = this.box.clientHeight - MARGIN.bottom;
    const top = roundUp(Math.max(...this.bars.map((bar) => bar.unfiltered), 0) || 1);
    const yOf = (cores) => floor - (cores / top) * (floor - MARGIN.top);
    const grid = [0, top / 2, top].flatMap((cores) => [
      shape('line', { x1: MARGIN.left, x2: MARGIN.left + this.width, y1: yOf(cores), y2: yOf(cores) }),
      shape('text', { x: MARGIN.left - 6, y: yOf(cores) + 4, 'text-anchor': 'end' }, rounded(cores)),
    ]);
    const areas = ['unfiltered', 'cpu'].map((series) => {
      // An idle interval keeps a sliver, which tells it from a time when the agent was not running.
      const outline = (bar) => `M${this.xOf(bar.start)} ${floor}V${yOf(bar[series]) - 1}H${this.xOf(bar.end)}V${floor}Z`;
      return shape('path', { class: series, d: this.bars.map(outline).join('') });
    });
    this.brush = shape('rect', { class: 'brush', y: MARGIN.top, height: floor - MARGIN.top });
    const parts = [...grid, ...areas, ...this.ticks(floor), this.brush];
    this.box.replaceChildren(shape('svg', { role: 'img', 'aria-label': 'CPU cores in use over time' }, ...parts));
  }

  *ticks(floor) {
    const least = (TICK_PIXELS * this.timePerPixel) / 1000;
    const seconds = TICK_SECONDS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
    const [step, { offset }] = [seconds * 1000, this.clock];
    for (let time = Math.ceil((this.view.since + offset) / step) * step - offset; time < this.view.until; time += step) {
      const [date, clock] = this.clock.text(time).split(' ');
      const text = clock === '00:00:00' ? date : clock.slice(0, seconds < MINUTE ? 8 : 5);
      const x = this.xOf(time);
      yield shape('line', { x1: x, x2: x, y1: floor, y2: floor + 4 });
      if (x < MARGIN.left + this.width - 20) yield shape('text', { x, y: floor + 16, 'text-anchor': 'middle' }, text);
    }
  }
}
