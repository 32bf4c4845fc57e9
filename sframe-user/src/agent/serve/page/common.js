// Elements, numbers and times. Names from profiles enter the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const count = (number, noun) => `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
export const rounded = (number) => String(Number(number.toPrecision(3)));
export const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

export function cpuTime(nanoseconds) {
  const units = [[3600e9, 'h'], [60e9, 'min'], [1e9, 's']];
  const [size, unit] = units.find(([size]) => nanoseconds >= size) ?? [1e6, 'ms'];
  return `${rounded(nanoseconds / size)} ${unit}`;
}

// Shows times in the agent's zone, because that is where typed times are read.
export class Clock {
  constructor(offsetSeconds) {
    this.offset = offsetSeconds * 1000;
    const hoursAndMinutes = new Date(Math.abs(this.offset)).toISOString().slice(11, 16);
    this.suffix = this.offset ? (this.offset < 0 ? '-' : '+') + hoursAndMinutes : 'Z';
    this.zone = this.offset ? `UTC${this.suffix}` : 'UTC';
  }

  // As in 2026-01-31 03:10:00.
  text(time) {
    return new Date(time + this.offset).toISOString().slice(0, 19).replace('T', ' ');
  }

  exact(time) {
    return this.text(time).replace(' ', 'T') + this.suffix;
  }
}

export function showTooltip({ clientX, clientY }, title, text) {
  const tooltip = byId('tooltip');
  tooltip.replaceChildren(element('b', {}, title), element('div', { className: 'quiet' }, text));
  tooltip.hidden = false;
  // At the left edge it has room to take its full width, which is then measured.
  tooltip.style.left = 0;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + height + 24 < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - width - 8))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - height - 8}px`;
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
