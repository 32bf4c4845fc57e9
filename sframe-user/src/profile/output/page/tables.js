// The table beside the graph, of functions or of a label's values, and one function's neighbours.

import { amount, byId, conditionOf, element, percent, redraw } from './common.js';

/** @import { Change, Total, View } from './types.js' */
/** @import { Values } from './state.js' */
/** @typedef {{title: string, value: (row: any) => number, isNoise?: (row: Change) => boolean}} Column */

const MAX_ROWS = 300;

/** @type {Record<string, Column>} */
const COLUMNS = {
  self: { title: 'Self', value: (row) => row.self },
  total: { title: 'Total', value: (row) => row.total },
  'self-change': { title: 'Δ self', value: (row) => row.self - row.base.self, isNoise: (row) => row.self_is_noise },
  'total-change': { title: 'Δ total', value: (row) => row.total - row.base.total, isNoise: (row) => row.total_is_noise },
};

/** @type {(column: Column, row: any, whole: number) => HTMLElement} */
function figure(column, row, whole) {
  const [value, isNoise] = [column.value(row), column.isNoise?.(row)];
  const sign = column.isNoise && value ? (value < 0 ? '−' : '+') : '';
  const share = element('span', { className: 'quiet' }, sign + percent(Math.abs(value), whole));
  const className = isNoise ? 'quiet' : { '+': 'grown', '−': 'shrunk', '': '' }[sign];
  const title = isNoise ? 'Within sampling noise' : '';
  const cell = element('td', { className, title }, `${sign}${amount(Math.abs(value))}${isNoise ? '~' : ''} `, share);
  cell.dataset.value = String(value);
  return cell;
}

export class Tables {
  /**
   * @param {(values: Values) => void} onChange
   * @param {(condition: string) => void} onFilter
   */
  constructor(onChange, onFilter) {
    this.onChange = onChange;
    this.onFilter = onFilter;
    this.by = /** @type {HTMLSelectElement} */ (byId('by'));
    this.by.onchange = () => onChange({ by: this.by.value, sort: '' });
    byId('close').onclick = () => onChange({ function: '' });
    byId('side').onkeydown = (event) => {
      const row = /** @type {Element} */ (event.target).closest('tbody tr');
      const next = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling }[event.key];
      if (next) next.querySelector('button')?.focus();
      else if (event.key === 'Escape') onChange({ function: '' });
      else return;
      event.preventDefault();
    };
  }

  /** @type {(view: View, choices: URLSearchParams) => void} */
  show(view, choices) {
    const key = choices.get('by');
    const keys = [...new Set([...Object.keys(view.labels), ...(key ? [key] : [])])];
    const options = keys.map((value) => element('option', { value }, `By ${value}`));
    this.by.replaceChildren(element('option', { value: '' }, 'By function'), ...options);
    this.by.value = key ?? '';

    const { base } = view;
    const values = view.values.map(([name, total]) => ({ name, self: total, total }));
    const needle = key ? '' : (choices.get('search') ?? '').trim().toLowerCase();
    /** @type {Total[]} */
    const all = key ? (base?.values ?? values) : (base?.functions ?? view.functions);
    const rows = all.filter((row) => row.name.toLowerCase().includes(needle));
    const names = key ? ['total', ...(base ? ['total-change'] : [])] : base ? ['self-change', 'total-change'] : ['self', 'total'];
    const order = choices.get('sort') ?? (base ? '' : names[0]);
    const [sorted, sign] = order.startsWith('-') ? [order.slice(1), -1] : [order, 1];
    if (sorted === 'name') rows.sort((a, b) => sign * (a.name < b.name ? -1 : 1));
    else if (names.includes(sorted)) rows.sort((a, b) => sign * (COLUMNS[sorted].value(b) - COLUMNS[sorted].value(a)));

    const heading = (/** @type {string} */ name) => {
      const onclick = () => this.onChange({ sort: order === name ? `-${name}` : name });
      const direction = (name === 'name') === (sign > 0) ? 'ascending' : 'descending';
      const button = element('button', { value: `sort ${name}`, onclick }, COLUMNS[name]?.title ?? key ?? 'Function');
      return element('th', { scope: 'col', ariaSort: name === sorted ? direction : null }, button);
    };
    const chosen = choices.get('function');
    const pick = (/** @type {string} */ name) => {
      if (key) this.onFilter(name === '[none]' ? `${key}!=*` : conditionOf(key, name));
      else this.onChange({ function: name === chosen ? '' : name });
    };
    const whole = base ? base.total * base.scale : view.total;
    const body = this.body(rows, names.map((name) => COLUMNS[name]), key ? view.total : whole, pick, chosen);
    redraw(byId('table'), [element('thead', {}, element('tr', {}, ...[...names, 'name'].map(heading))), body]);
    const more = rows.length - MAX_ROWS;
    byId('more').textContent = more > 0 ? `${more.toLocaleString('en')} more: search to find them` : '';
    this.showNeighbours(view, key ? null : chosen);
  }

  /** @type {(rows: Total[], columns: Column[], whole: number, pick: (name: string) => void, chosen?: string | null) => HTMLElement} */
  body(rows, columns, whole, pick, chosen) {
    const lines = rows.slice(0, MAX_ROWS).map((row, at) => {
      // Tab enters the table once, and the arrows move within it.
      const tabIndex = at === 0 || row.name === chosen ? 0 : -1;
      const button = element('button', { value: row.name, tabIndex, onclick: () => pick(row.name) }, row.name);
      const cells = columns.map((column) => figure(column, row, whole));
      return element('tr', { className: row.name === chosen ? 'chosen' : '' }, ...cells, element('th', { scope: 'row' }, button));
    });
    return element('tbody', {}, ...lines);
  }

  /** @type {(view: View, name: string | null) => void} */
  showNeighbours({ functions, calls, total }, name) {
    const place = functions.findIndex((it) => it.name === name);
    byId('neighbours').hidden = place < 0;
    if (place < 0) return;
    byId('function').textContent = name;
    const pick = (/** @type {string} */ other) => {
      this.onChange({ function: other });
      byId('function').focus();
    };
    ['callees', 'callers'].forEach((id, side) => {
      const rows = calls.filter((call) => call[side] === place).map((call) => (
        { name: functions[call[1 - side]].name, self: 0, total: call[2] }
      ));
      rows.sort((a, b) => b.total - a.total || (a.name < b.name ? -1 : 1));
      const caption = element('caption', {}, `${side ? 'Callers' : 'Callees'}${rows.length ? '' : ': none'}`);
      redraw(byId(id), [caption, this.body(rows, [COLUMNS.total], total, pick)]);
    });
  }
}
