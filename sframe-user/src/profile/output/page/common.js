// Elements, numbers and times. Names from profiles enter the page only as text nodes.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @type {(id: string, text: string) => void} */
export const notify = (id, text) => void Object.assign(byId(id), { textContent: text, hidden: !text });

/**
 * Redraws a box, and gives the keyboard's focus back to the control that had it.
 * @param {HTMLElement} box
 * @param {Node[]} children
 */
export function redraw(box, children) {
  const controls = () => [...box.querySelectorAll('input'), ...box.querySelectorAll('button')];
  const focused = controls().find((control) => control === document.activeElement)?.value;
  box.replaceChildren(...children);
  controls().find((control) => control.value === focused)?.focus({ preventScroll: true });
}

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
/** @param {number} number */
export const rounded = (number) => String(Number(number.toPrecision(3)));
/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
/** @param {string} name */
export const unmarked = (name) => name.replace(/_\[[a-z]+\]$/, '');
/** @type {(key: string, value: string) => string} */
export const conditionOf = (key, value) => `${key}=${value.replace(/[*?]/g, '\\$&')}`;

/** @type {Record<string, [number, string][]>} */
const SIZES = {
  nanoseconds: [[3600e9, 'h'], [60e9, 'min'], [1e9, 's'], [1e6, 'ms'], [1e3, 'µs']],
  bytes: [[2 ** 30, 'GiB'], [2 ** 20, 'MiB'], [2 ** 10, 'KiB'], [1, 'B']],
};

// What the profile's values are.
export const measure = { name: 'cpu', unit: 'nanoseconds' };

/** @param {number} value */
export function amount(value) {
  if (!value || !Object.hasOwn(SIZES, measure.unit)) return Math.round(value).toLocaleString('en');
  const sizes = SIZES[measure.unit];
  const [size, unit] = sizes.find(([size]) => value >= size) ?? sizes[sizes.length - 1];
  return `${rounded(value / size)}\u00a0${unit}`;
}

// Shows times in the agent's zone, because that is where typed times are read.
export class Clock {
  /** @param {number} offsetSeconds */
  constructor(offsetSeconds) {
    this.offset = offsetSeconds * 1000;
    const hoursAndMinutes = new Date(Math.abs(this.offset)).toISOString().slice(11, 16);
    this.suffix = this.offset ? (this.offset < 0 ? '-' : '+') + hoursAndMinutes : 'Z';
    this.zone = this.offset ? `UTC${this.suffix}` : 'UTC';
  }

  /**
   * As in 2026-01-31 03:10:00.
   * @param {number} time
   */
  text(time) {
    return this.exact(time).slice(0, 19).replace('T', ' ');
  }

  /** @param {number} time */
  exact(time) {
    return new Date(time + this.offset).toISOString().replace(/(\.000)?Z$/, this.suffix);
  }

  /** @param {number[]} ends */
  range(ends) {
    const [since, until] = ends.map((time) => this.text(time));
    return `${since} to ${until.replace(since.slice(0, 11), '')} ${this.zone}`;
  }
}

/** @type {(event: PointerEvent, title: string, text: string) => void} */
export function showTooltip({ clientX, clientY }, title, text) {
  const tooltip = byId('tooltip');
  tooltip.replaceChildren(element('b', {}, title), element('div', { className: 'quiet' }, text));
  tooltip.hidden = false;
  // At the left edge it has room to take its full width, which is then measured.
  tooltip.style.left = '0';
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + height + 24 < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - width - 8))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - height - 8}px`;
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
