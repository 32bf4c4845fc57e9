// Answers the page's queries from a file's data, by the rules of `profile::query`.

import { compare } from './changes.js';
import { Clock, unmarked } from './common.js';

/** @import { Data, Graph, Period, Ranking, Tree, View, Weight } from './types.js' */

// As in `drawn.rs`.
const [MAX_FRAMES, OUTER_FRAMES, INNER_FRAMES] = [1200, 100, 200];

/** @param {string} text */
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
/** @param {number[][]} samples */
const weigh = (samples) => samples.reduce((sum, sample) => sum + sample[2], 0);
/** @type {(sums: Map<string, number>, key: string, value: number) => void} */
const addTo = (sums, key, value) => void sums.set(key, (sums.get(key) ?? 0) + value);
/** @type {(sums: Map<string, number>) => Ranking} */
const ranked = (sums) => [...sums].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));

/** @type {<K, V>(map: Map<K, V>, key: K, make: () => V) => V} */
const entry = (map, key, make) => map.get(key) ?? /** @type {ReturnType<typeof make>} */ (map.set(key, make()).get(key));

/** @param {string} text */
function parseCondition(text) {
  const [, key, bang, glob] = text.match(/^(.+?)(!?)=(.*)$/s) ?? [];
  if (!key) throw new Error('where: give KEY=VALUE or KEY!=VALUE, such as service=api');
  const expression = (/** @type {string} */ it) => it.replace(/\\[*?]|./gsu, (part) => (
    part === '*' ? '.*' : part === '?' ? '.' : literal(part.replace(/^\\(?=.)/, ''))
  ));
  const values = new RegExp(`^(?:${expression(glob)}|${expression(glob.trim())})$`, 's');
  return { key: key.trim(), isNegated: Boolean(bang), values };
}

/** @param {string} text */
function parsePattern(text) {
  try {
    return new RegExp(`${new RegExp(text).source}|^${literal(text)}$`);
  } catch {
    throw new Error(`"${text}" is no regular expression. For that very text, give ${literal(text)}`);
  }
}

export class Engine {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.clock = new Clock(data.utc_offset_seconds);
    this.labels = data.labels.map((pairs) => new Map(pairs.map(([key, value]) => [data.texts[key], data.texts[value]])));
    this.keys = [...new Set(this.labels.flatMap((labels) => [...labels.keys()]))].sort();
  }

  /** @type {(query: URLSearchParams) => View} */
  view(query) {
    const [{ periods: all, weight_of_a_sample: weight }, other] = this.data.sides;
    const stored = ends(all);
    const [since, until] = this.range(query, '', stored);
    const conditions = query.getAll('where').map(parseCondition);
    const failures = this.labels.map((labels) => failedKeys(conditions, labels));
    const isWanted = this.patterns(query);
    const keep = (/** @type {Period} */ { samples }) => (
      samples.filter(([stack, labels]) => isWanted[stack] && !failures[labels].length)
    );
    const periods = within(all, [since, until]);
    const samples = periods.flatMap(keep);
    const [graph, by] = [this.graph(samples), query.get('by')];
    const functions = [...graph.functions].map(([name, it]) => ({ name, ...it }));
    functions.sort((a, b) => b.self - a.self || b.total - a.total || (a.name < b.name ? -1 : 1));
    const places = new Map(functions.map(({ name }, at) => [name, at]));
    const calls = [...graph.calls].flatMap(([caller, callees]) => (
      [...callees].map(([callee, sum]) => [places.get(caller) ?? 0, places.get(callee) ?? 0, sum])
    ));
    const values = this.breakdown(samples, by);

    let base = null;
    if (other || query.has('base-since') || query.has('base-until')) {
      const range = other ? ends(other.periods) : this.range(query, 'base-', stored);
      const before = (other?.periods ?? within(all, range)).flatMap(keep);
      const old = this.graph(before);
      const scale = this.data.normalize || query.has('normalize') ? graph.total / (old.total || 1) : 1;
      const noise = [(other?.weight_of_a_sample ?? weight) * scale, weight];
      base = { range, total: old.total, scale, ...compare([old, graph], [this.breakdown(before, by), values], scale, noise) };
    }
    const intervals = periods.map((it) => (
      { start: it.start, duration: it.duration, cpu: weigh(keep(it)), unfiltered_cpu: weigh(it.samples) }
    ));
    const unknown = [...conditions.map(({ key }) => key), by].find((key) => key && !this.keys.includes(key));
    return {
      since,
      until,
      stored,
      utc_offset_seconds: this.data.utc_offset_seconds,
      intervals,
      peaks: [],
      counted: null,
      coarsest_step: 0,
      damaged_files: 0,
      total: graph.total,
      unfiltered: intervals.reduce((sum, it) => sum + it.unfiltered_cpu, 0),
      unknown_key: unknown ? `no sample has the label "${unknown}"; the labels are ${this.keys.join(', ')}` : null,
      labels: this.tally(periods.flatMap((it) => it.samples).filter(([stack]) => isWanted[stack]), failures),
      flame: this.tree(samples),
      functions,
      calls,
      lacks_light_functions: false,
      values,
      base,
    };
  }

  /** @type {(query: URLSearchParams, prefix: string, whole: number[]) => number[]} */
  range(query, prefix, whole) {
    const range = ['since', 'until'].map((name, at) => {
      const text = query.get(prefix + name);
      if (!text) return whole[at];
      const day = /^\d\d:/.test(text) ? this.clock.text(whole[0]).slice(0, 11) : '';
      const full = (day + text).replace(' ', 'T').replace(/^[\d-]+$/, '$&T00:00');
      const time = Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(full) ? full : full + this.clock.suffix);
      if (Number.isNaN(time)) throw new Error(`${prefix}${name} "${text}": give a time such as 03:10 or 2026-01-31 03:10`);
      return time;
    });
    if (range[0] >= range[1]) throw new Error('the range must start before it ends');
    return range;
  }

  /**
   * Whether each stack passes.
   * @param {URLSearchParams} query
   */
  patterns(query) {
    const { texts, places, stacks } = this.data;
    const tests = ['focus', 'ignore'].flatMap((name) => query.getAll(name).map((text) => {
      const pattern = parsePattern(text.trim());
      const isMatch = texts.map((it) => pattern.test(it));
      const marks = places.map((place) => place[2].some((it) => isMatch[it]));
      return (/** @type {number[]} */ stack) => stack.some((place) => marks[place]) === (name === 'focus');
    }));
    return stacks.map((stack) => tests.every((test) => test(stack)));
  }

  /** @type {(samples: number[][]) => Graph} */
  graph(samples) {
    const { texts, places, stacks } = this.data;
    /** @type {Graph} */
    const graph = { total: weigh(samples), functions: new Map(), calls: new Map() };
    /** @type {(name: string) => Weight} */
    const weightOf = (name) => entry(graph.functions, name, () => ({ self: 0, total: 0 }));
    /** @type {Map<number, number>} */
    const sums = new Map();
    for (const [stack, , value] of samples) sums.set(stack, (sums.get(stack) ?? 0) + value);
    for (const [stack, value] of sums) {
      const frames = stacks[stack].flatMap((place) => places[place][0]);
      const names = frames.length ? frames.map((frame) => texts[frame]) : ['[no frames]'];
      weightOf(names[names.length - 1]).self += value;
      for (const name of new Set(names)) weightOf(name).total += value;
      const seen = new Set();
      for (let at = 1; at < frames.length; at++) {
        const call = frames[at - 1] * texts.length + frames[at];
        if (frames[at - 1] === frames[at] || seen.has(call)) continue;
        seen.add(call);
        addTo(entry(graph.calls, names[at - 1], () => new Map()), names[at], value);
      }
    }
    return graph;
  }

  /** @type {(samples: number[][]) => Tree} */
  tree(samples) {
    const { texts, places, stacks } = this.data;
    /** @type {Tree} */
    const tree = { names: [], nodes: [], is_pruned: false };
    /** @type {Map<string, number>[]} */
    const [names, nodes] = [new Map(), new Map()];
    for (const [stack, labels, value] of samples) {
      let at = -1;
      const process = this.labels[labels].get('process') ?? this.labels[labels].get('thread') ?? '[unknown]';
      const path = [[process, 'process']];
      for (const [frames, kind] of stacks[stack].map((place) => places[place])) {
        frames.forEach((frame) => path.push([unmarked(texts[frame]), kind]));
      }
      if (path.length > MAX_FRAMES) path.splice(OUTER_FRAMES, path.length - OUTER_FRAMES - INNER_FRAMES, ['[frames left out]', 'note']);
      for (const [text, kind] of path) {
        const name = entry(names, `${kind};${text}`, () => tree.names.push([text, kind]) - 1);
        const parent = at;
        at = entry(nodes, `${parent};${name}`, () => tree.nodes.push([parent, name, 0, 0]) - 1);
        tree.nodes[at][2] += value;
      }
      tree.nodes[at][3] += value;
    }
    return tree;
  }

  /** @type {(samples: number[][], key: string | null) => Ranking} */
  breakdown(samples, key) {
    const sums = new Map();
    if (key) samples.forEach(([, labels, value]) => addTo(sums, this.labels[labels].get(key) ?? '[none]', value));
    return ranked(sums);
  }

  /**
   * A key's own filter does not hide its other values, so that they can be added to it.
   * @type {(samples: number[][], failures: string[][]) => Record<string, Ranking>}
   */
  tally(samples, failures) {
    /** @type {Map<string, Map<string, number>>} */
    const keys = new Map();
    for (const [, labels, weight] of samples) {
      for (const [key, value] of this.labels[labels]) {
        if (failures[labels].every((it) => it === key)) addTo(entry(keys, key, () => new Map()), value, weight);
      }
    }
    return Object.fromEntries([...keys].map(([key, sums]) => [key, ranked(sums).slice(0, 200)]));
  }
}

/** @param {Period[]} periods */
function ends(periods) {
  const last = periods[periods.length - 1];
  return last ? [periods[0].start, last.start + Math.max(last.duration, 1)] : [0, 1];
}

/** @type {(periods: Period[], range: number[]) => Period[]} */
function within(periods, [since, until]) {
  return periods.filter(({ start, duration }) => start < until && start + Math.max(duration, 1) > since);
}

/** @type {(conditions: ReturnType<typeof parseCondition>[], labels: Map<string, string>) => string[]} */
function failedKeys(conditions, labels) {
  const matching = conditions.filter(({ key, values }) => labels.has(key) && values.test(labels.get(key) ?? ''));
  const isAllowed = (/** @type {string} */ key) => matching.some((it) => !it.isNegated && it.key === key);
  return conditions.filter((it) => (it.isNegated ? matching.includes(it) : !isAllowed(it.key))).map(({ key }) => key);
}
