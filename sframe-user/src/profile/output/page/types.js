// The data that the page is drawn from. Times are in milliseconds since 1970.

/** @typedef {{self: number, total: number}} Weight */
/** @typedef {Weight & {name: string}} Total */
/** @typedef {Total & {base: Weight, self_is_noise: boolean, total_is_noise: boolean}} Change */
/** @typedef {[string, number][]} Ranking */
/** @typedef {{start: number, duration: number, cpu: number, unfiltered_cpu: number}} Interval */

/**
 * @typedef {object} Tree
 * @property {[string, string][]} names Each with its kind.
 * @property {number[][]} nodes Parent, name, total and self.
 * @property {boolean} is_pruned
 */

/**
 * @typedef {object} Base
 * @property {number[]} range
 * @property {number} total
 * @property {number} scale
 * @property {Change[]} functions The one that explains most comes first.
 * @property {Change[]} values
 */

/**
 * The answer to a query, from the agent or from the file's own data.
 * @typedef {object} View
 * @property {number} since
 * @property {number} until
 * @property {number[] | null} stored From when to when there is anything.
 * @property {number} utc_offset_seconds
 * @property {Interval[]} intervals
 * @property {Interval[]} peaks Where intervals are sums, the busiest in each.
 * @property {number[] | null} counted From when to when the answer counts.
 * @property {number} coarsest_step The longest that stands for several intervals, or 0.
 * @property {number} damaged_files
 * @property {number} [samples]
 * @property {number} total
 * @property {number} unfiltered
 * @property {string | null} unknown_key
 * @property {Record<string, Ranking>} labels
 * @property {Tree} flame
 * @property {Total[]} functions
 * @property {number[][]} calls Caller and callee, as places in `functions`, and the weight.
 * @property {boolean} lacks_light_functions
 * @property {Ranking} values Of the label that was asked for.
 * @property {Base | null} base
 */

/**
 * @typedef {object} Source
 * @property {string} name Of the values.
 * @property {string} unit
 * @property {boolean} isLive
 * @property {boolean} hasTimes
 * @property {(query: URLSearchParams, signal: AbortSignal) => Promise<View>} view
 * @property {(query: URLSearchParams, view: View) => string} [download]
 */

/** @typedef {{start: number, duration: number, samples: number[][]}} Period With stack, labels and value. */

/**
 * What an HTML file holds. Its tables refer to each other by position.
 * @typedef {object} Data
 * @property {string} name
 * @property {string} unit
 * @property {number} utc_offset_seconds
 * @property {boolean} normalize
 * @property {string[]} texts
 * @property {[number[], string, number[]][]} places Functions, their kind, and what patterns are tried on.
 * @property {number[][]} stacks Of places, outermost first.
 * @property {number[][][]} labels Sets of keys and values.
 * @property {{weight_of_a_sample: number, periods: Period[]}[]} sides The profile, and its base.
 */

/** @typedef {{total: number, functions: Map<string, Weight>, calls: Map<string, Map<string, number>>}} Graph */

export {};
