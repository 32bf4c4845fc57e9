// The labels' values, as filters to tick.

import { cpuTime, element } from './common.js';

const FIRST_KEYS = ['service', 'namespace', 'workload', 'pod', 'container', 'process', 'thread', 'unit'];
const OPEN_AT_FIRST = ['service', 'process', 'thread'];

const rank = (key) => (FIRST_KEYS.includes(key) ? FIRST_KEYS.indexOf(key) : FIRST_KEYS.length);

export class Labels {
  constructor(box, search, onToggle) {
    Object.assign(this, { box, search, onToggle, labels: {}, chosen: [], open: new Set(OPEN_AT_FIRST) });
    search.oninput = () => this.draw();
  }

  show(labels, chosen) {
    Object.assign(this, { labels, chosen });
    this.draw();
  }

  draw() {
    const focused = this.box.contains(document.activeElement) && document.activeElement.value;
    const keys = Object.keys(this.labels).sort((a, b) => rank(a) - rank(b));
    const groups = keys.flatMap((key) => this.group(key));
    this.box.replaceChildren(...(groups.length ? groups : [element('p', { className: 'quiet' }, 'No labels to show.')]));
    [...this.box.querySelectorAll('input')].find((input) => input.value === focused)?.focus();
  }

  group(key) {
    const needle = this.search.value.toLowerCase();
    const all = this.labels[key];
    const values = all.filter(([value]) => `${key}=${value}`.toLowerCase().includes(needle));
    if (!values.length) return [];
    const total = all.reduce((sum, [, cpu]) => sum + cpu, 0);
    const summary = element('summary', {}, key, element('span', { className: 'quiet' }, values.length));
    const rows = values.map(([value, cpu]) => this.row(`${key}=${value}`, value, cpu, total));
    const open = Boolean(needle) || this.open.has(key) || rows.some((row) => row.firstChild.checked);
    const group = element('details', { open }, summary, element('div', { className: 'values' }, ...rows));
    summary.onclick = () => void (group.open ? this.open.delete(key) : this.open.add(key));
    return [group];
  }

  row(condition, value, cpu, total) {
    const checked = this.chosen.includes(condition);
    const row = element(
      'label',
      { className: 'value', title: value },
      element('input', { type: 'checkbox', value: condition, checked, onchange: () => this.onToggle(condition) }),
      element('span', { className: 'name' }, value),
      element('span', { className: 'quiet' }, cpuTime(cpu)),
    );
    row.style.setProperty('--share', `${(100 * cpu) / total}%`);
    return row;
  }
}
