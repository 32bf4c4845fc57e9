// The page's state, which is in the address's fragment so that it can be shared and undone.

/** @typedef {Record<string, string | string[]>} Values */

export const state = () => new URLSearchParams(location.hash.slice(1));

/**
 * The address has exact times. What was typed for them, such as 15m, stays with this browser.
 * @returns {Record<string, string>}
 */
export const typedTimes = () => history.state ?? {};

/**
 * @param {Values} values An empty one is removed.
 * @param {{replace?: boolean, typed?: Record<string, string>}} options
 */
export function store(values, { replace = false, typed = {} } = {}) {
  const [next, kept] = [state(), { ...typedTimes() }];
  for (const [name, value] of Object.entries(values)) {
    next.delete(name);
    delete kept[name];
    [value].flat().filter(Boolean).forEach((one) => next.append(name, one));
  }
  const isStep = !replace && String(next) !== String(state());
  history[isStep ? 'pushState' : 'replaceState']({ ...kept, ...typed }, '', `#${next}`);
}
