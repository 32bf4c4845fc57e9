// The flame graph, root at the top. Only frames wide enough to see become elements.

import { amount, element, hideTooltip, percent, showTooltip, unmarked } from './common.js';

/** @import { Tree, View } from './types.js' */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} kind
 * @property {number} total
 * @property {number} own
 * @property {number} depth
 * @property {number} start
 * @property {number} id
 * @property {Frame[]} children
 * @property {Frame} [parent]
 * @property {boolean} [isMatch]
 * @property {boolean} [isInFocus]
 * @property {boolean} [isCounted]
 */

const ROW_PIXELS = 18;
const MIN_PIXELS = 1.5;
const MIN_TEXT_PIXELS = 24;
const CALLERS_IN_SIGHT = 3;
const HINT = 'Click a frame to zoom. Keys: arrows move, Enter zooms, Esc resets. Kernel frames are blue, and script frames green.';
const COMPARED_HINT = 'Red functions have grown beyond sampling noise, and blue ones have shrunk. Click a frame to zoom.';
/** @type {Record<string, number>} */
const HUES = { kernel: 190, script: 100 };

/**
 * FNV-1a. Chained from the root, it names a frame in the URL whatever the range and filters.
 * @param {string} text
 */
function hash(text, seed = 0x811c9dc5) {
  for (let at = 0; at < text.length; at++) seed = Math.imul(seed ^ text.charCodeAt(at), 0x01000193);
  return seed >>> 0;
}

/**
 * Returns the frames, each parent before its children.
 * @type {(tree: Tree, total: number) => Frame[]}
 */
function link({ names, nodes }, total) {
  /** @type {Frame} */
  const root = { name: 'all', kind: 'process', total, own: 0, depth: 0, start: 0, id: 0, children: [] };
  const frames = [root];
  for (const [parentIndex, nameIndex, total, own] of nodes) {
    const parent = frames[parentIndex + 1];
    const [name, kind] = names[nameIndex];
    const id = hash(`${kind};${name}`, parent.id);
    frames.push({ name, kind, total, own, parent, depth: parent.depth + 1, start: 0, id, children: [] });
    parent.children.push(frames[frames.length - 1]);
  }
  for (const frame of frames) {
    frame.children.sort((a, b) => b.total - a.total || (a.name < b.name ? -1 : 1));
    frame.children.reduce((start, child) => (child.start = start) + child.total, frame.start);
  }
  return frames;
}

export class Flame {
  frames = link({ names: [], nodes: [], is_pruned: false }, 0);
  focus = this.frames[0];
  cursor = this.focus;
  /** @type {Map<Frame, HTMLElement>} */
  drawn = new Map();
  /** @type {WeakMap<object, Frame>} */
  framesOf = new WeakMap();
  /** @type {Map<string, string>} The classes of the functions that have changed. */
  changes = new Map();
  chosen = '';

  /**
   * @param {HTMLElement} box
   * @param {HTMLElement} detail
   * @param {(zoom: string) => void} onZoom
   */
  constructor(box, detail, onZoom) {
    this.box = box;
    this.detail = detail;
    const zoomTo = (/** @type {Frame | undefined} */ frame) => frame && onZoom(frame.parent ? frame.id.toString(36) : '');
    box.onclick = ({ target }) => void zoomTo(this.framesOf.get(target ?? box));
    box.onpointerleave = hideTooltip;
    box.onpointermove = (event) => {
      const frame = this.framesOf.get(event.target ?? box);
      if (frame) showTooltip(event, frame.name, this.describe(frame));
      else hideTooltip();
    };
    box.onkeydown = (event) => {
      const next = !event.altKey && this.neighbour(event.key);
      if (next) this.moveCursor(next);
      else if (event.key === 'Enter') zoomTo(this.cursor);
      else if (event.key === 'Escape') onZoom('');
      else return;
      event.preventDefault();
    };
    new ResizeObserver(() => this.draw()).observe(box);
  }

  /** @param {View} view */
  load({ flame, total, base }) {
    this.frames = link(flame, total);
    this.box.classList.toggle('compared', Boolean(base));
    const changed = base?.functions.filter((it) => !it.total_is_noise && it.total !== it.base.total) ?? [];
    this.changes = new Map(changed.map((it) => [unmarked(it.name), it.total > it.base.total ? 'grown' : 'shrunk']));
  }

  /**
   * Returns the share of the zoomed frame's time that the search matches.
   * @type {(zoom: string | null, search: string, chosen: string | null) => string}
   */
  show(zoom, search, chosen) {
    this.chosen = unmarked(chosen ?? '');
    const focus = this.frames.find((frame) => frame.id.toString(36) === zoom) ?? this.frames[0];
    const hasMoved = focus.id !== this.focus.id;
    this.focus = this.cursor = focus;
    const needle = search.toLowerCase();
    let matched = 0;
    for (const frame of this.frames) {
      frame.isMatch = Boolean(needle && frame.parent) && frame.name.toLowerCase().includes(needle);
      frame.isInFocus = frame === focus || frame.parent?.isInFocus;
      // A match below another, as in recursion, is already counted.
      frame.isCounted = frame.isInFocus && (frame.isMatch || frame.parent?.isCounted);
      if (frame.isCounted && !frame.parent?.isCounted) matched += frame.total;
    }
    this.draw();
    if (hasMoved) this.box.scrollTop = (focus.depth - CALLERS_IN_SIGHT) * ROW_PIXELS;
    const hint = this.box.classList.contains('compared') ? COMPARED_HINT : HINT;
    this.detail.textContent = focus.parent ? `${this.describe(focus)}: ${focus.name}` : hint;
    hideTooltip();
    return percent(matched, focus.total);
  }

  /** @param {Frame} frame */
  describe({ total, own }) {
    const all = this.frames[0].total;
    return `${amount(total)} (${percent(total, all)}) in all, ${amount(own)} (${percent(own, all)}) in itself`;
  }

  draw() {
    const { focus } = this;
    const scale = this.box.clientWidth / (focus.total || 1);
    this.drawn.clear();
    for (let frame = focus.parent; frame; frame = frame.parent) {
      this.place(frame, 0, focus.total * scale).classList.add('caller');
    }
    for (const frame of this.frames) {
      if (frame.isInFocus && frame.total * scale >= MIN_PIXELS) {
        this.place(frame, (frame.start - focus.start) * scale, frame.total * scale);
      }
    }
    this.drawn.get(this.cursor)?.classList.add('cursor');
    this.box.replaceChildren(...this.drawn.values());
  }

  /** @type {(frame: Frame, left: number, width: number) => HTMLElement} */
  place(frame, left, width) {
    const classes = ['frame', frame.kind, frame.isMatch && 'match'];
    if (frame.kind !== 'process') classes.push(frame.name === this.chosen && 'chosen', this.changes.get(frame.name));
    const node = element('div', { className: classes.filter(Boolean).join(' ') }, width >= MIN_TEXT_PIXELS ? frame.name : '');
    this.framesOf.set(node, frame);
    Object.assign(node.style, { left: `${left}px`, width: `${width}px`, top: `${frame.depth * ROW_PIXELS}px` });
    node.style.setProperty('--hue', String((HUES[frame.kind] ?? 12) + (hash(frame.name) % 34)));
    this.drawn.set(frame, node);
    return node;
  }

  /** @param {string} key */
  neighbour(key) {
    const { cursor } = this;
    const row = [...this.drawn.keys()].filter((frame) => frame.depth === cursor.depth);
    row.sort((a, b) => a.start - b.start);
    return {
      ArrowUp: cursor.parent,
      ArrowDown: cursor.children.find((child) => this.drawn.has(child)),
      ArrowLeft: row[row.indexOf(cursor) - 1],
      ArrowRight: row[row.indexOf(cursor) + 1],
    }[key];
  }

  /** @param {Frame} frame */
  moveCursor(frame) {
    this.drawn.get(this.cursor)?.classList.remove('cursor');
    this.cursor = frame;
    this.drawn.get(frame)?.classList.add('cursor');
    this.drawn.get(frame)?.scrollIntoView({ block: 'nearest' });
    this.detail.textContent = `${this.describe(frame)}: ${frame.name}`;
  }
}
