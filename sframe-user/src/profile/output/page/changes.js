// Compares two sums of a file's data, by the rules of `profile::query::comparison`.

/** @import { Change, Graph, Ranking, Weight } from './types.js' */

const NOISE = 3;
const DOUBT = 2;
const NO_WEIGHT = { self: 0, total: 0 };

/** @type {(graphs: Graph[], rankings: Ranking[], scale: number, noise: number[]) => {functions: Change[], values: Change[]}} */
export function compare(graphs, rankings, scale, noise) {
  /** @type {(old: number, now: number) => number} */
  const deviation = (old, now) => Math.sqrt(noise[0] * old + noise[1] * now);
  /** @type {(old: number, now: number) => boolean} */
  const isNoise = (old, now) => old !== now && Math.abs(now - old) <= NOISE * deviation(old, now);
  /** @type {(old: number, now: number) => number} */
  const certain = (old, now) => Math.abs(now - old) - DOUBT * deviation(old, now);
  /** @type {(sides: Map<string, Weight>[]) => Change[]} */
  const changes = ([before, after]) => [...new Set([...after.keys(), ...before.keys()])].map((name) => {
    const [old, now] = [before.get(name) ?? NO_WEIGHT, after.get(name) ?? NO_WEIGHT];
    const base = { self: Math.round(old.self * scale), total: Math.round(old.total * scale) };
    return { name, base, ...now, self_is_noise: isNoise(base.self, now.self), total_is_noise: isNoise(base.total, now.total) };
  });
  /** @type {(a: Change, b: Change) => number} */
  const bySize = (a, b) => Math.abs(b.self - b.base.self) - Math.abs(a.self - a.base.self)
    || Math.abs(b.total - b.base.total) - Math.abs(a.total - a.base.total)
    || (a.name < b.name ? -1 : 1);

  const all = changes(graphs.map((graph) => graph.functions));
  const drift = medianRatio(all);
  /** @param {Change} change */
  const explained = ({ name, base, self, total }) => {
    const [own, old] = [certain(base.self, self), base.total * drift];
    const [before, after] = graphs.map((graph) => graph.calls.get(name) ?? new Map());
    const calls = [...new Set([...before.keys(), ...after.keys()])].map((callee) => (
      [(before.get(callee) ?? 0) * scale * drift, after.get(callee) ?? 0]
    ));
    const alike = (/** @type {number[]} */ call) => (call[1] - call[0]) * (total < old ? -1 : 1);
    const [call] = calls.sort((a, b) => alike(b) - alike(a));
    if (!call || alike(call) >= Math.abs(total - old)) return own;
    return Math.max(own, Math.min(certain(Math.max(old - call[0], 0), Math.max(total - call[1], 0)), certain(old, total)));
  };
  const functions = all
    .filter(({ base, self, total }) => base.self !== self || base.total !== total)
    .map((change) => ({ change, rank: Math.max(Math.round(explained(change)), 0) }))
    .sort((a, b) => b.rank - a.rank || bySize(a.change, b.change))
    .map(({ change }) => change);
  const values = changes(rankings.map((side) => new Map(side.map(([value, total]) => [value, { self: total, total }]))));
  return { functions, values: values.sort(bySize) };
}

/** @param {Change[]} changes */
function medianRatio(changes) {
  const ratios = changes.filter((it) => it.base.self).map((it) => [it.self / it.base.self, it.base.self]);
  let left = ratios.reduce((sum, [, weight]) => sum + weight, 0) / 2;
  return ratios.sort((a, b) => a[0] - b[0]).find(([, weight]) => (left -= weight) <= 0)?.[0] ?? 1;
}
