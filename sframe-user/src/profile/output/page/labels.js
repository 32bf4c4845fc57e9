// The labels' values, as filters to tick.

import { amount, conditionOf, element, redraw } from './common.js';

/** @import { Ranking } from './types.js' */

const FIRST_KEYS = ['service', 'namespace', 'workload', 'pod', 'container', 'process', 'thread', 'unit'];
const OPEN_AT_FIRST = ['service', 'process', 'thread'];

/** @param {string} key */
const rank = (key) => (FIRST_KEYS.includes(key) ? FIRST_KEYS.indexOf(key) : FIRST_KEYS.length);

export class Labels {
  /** @type {Record<string, Ranking>} */
  labels = {};
  /** @type {string[]} */
  chosen = [];
  open = new Set(OPEN_AT_FIRST);

  /**
   * @param {HTMLElement} box
   * @param {HTMLInputElement} search
   * @param {(condition: string) => void} onToggle
   */
  constructor(box, search, onToggle) {
    this.box = box;
    this.search = search;
    this.onToggle = onToggle;
    search.oninput = () => this.draw();
    search.onkeydown = ({ key }) => {
      if (key !== 'Enter' || !search.value.includes('=')) return;
      const condition = search.value.trim();
      search.value = '';
      onToggle(condition);
    };
  }

  /** @type {(labels: Record<string, Ranking>, chosen: string[]) => void} */
  show(labels, chosen) {
    this.labels = labels;
    this.chosen = chosen;
    this.draw();
  }

  draw() {
    const keys = Object.keys(this.labels).sort((a, b) => rank(a) - rank(b));
    const groups = keys.flatMap((key) => this.group(key));
    const hint = this.search.value.includes('=') ? 'Press Enter to filter by this.' : 'No labels to show.';
    redraw(this.box, groups.length ? groups : [element('p', { className: 'quiet' }, hint)]);
  }

  /** @param {string} key */
  group(key) {
    const needle = this.search.value.trim().toLowerCase();
    const all = this.labels[key];
    const values = all.filter(([value]) => `${key}=${value}`.toLowerCase().includes(needle));
    if (!values.length) return [];
    const total = all.reduce((sum, [, weight]) => sum + weight, 0);
    const summary = element('summary', {}, key, element('span', { className: 'quiet' }, String(values.length)));
    const rows = values.map(([value, weight]) => this.row(conditionOf(key, value), value, weight, total));
    const open = Boolean(needle) || this.open.has(key) || rows.some((row) => row.querySelector(':checked'));
    const group = element('details', { open }, summary, element('div', { className: 'values' }, ...rows));
    summary.onclick = () => void (group.open ? this.open.delete(key) : this.open.add(key));
    return [group];
  }

  /** @type {(condition: string, value: string, weight: number, total: number) => HTMLElement} */
  row(condition, value, weight, total) {
    const checked = this.chosen.includes(condition);
    const row = element(
      'label',
      { className: 'value' },
      element('input', { type: 'checkbox', value: condition, checked, onchange: () => this.onToggle(condition) }),
      element('span', { className: 'name' }, value),
      element('span', { className: 'quiet' }, amount(weight)),
    );
    row.style.setProperty('--share', `${(100 * weight) / total}%`);
    return row;
  }
}
