// The page as the agent serves it.

import { Page } from './page.js';

/**
 * Leaves out the user and password that the page's own address may have, which `fetch` refuses.
 * @param {string} path
 */
const address = (path) => new URL(path, location.origin + location.pathname).href;

new Page({
  name: 'cpu',
  unit: 'nanoseconds',
  isLive: true,
  hasTimes: true,

  async view(query, signal) {
    const response = await fetch(address(`api/view?${query}`), { signal }).catch((error) => {
      throw new Error(`No answer from the agent (${error.message}). Press Show to try again.`);
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  },

  // The intervals on show, however much later the link is followed.
  download(query, view) {
    const fixed = new URLSearchParams(query);
    // The ends of neighbours can overlap by a millisecond.
    const [first, last] = view.counted ?? [view.since, view.until];
    const margin = Math.min(2, Math.floor((last - first - 1) / 2));
    const [since, until] = [first + margin, last - margin];
    fixed.set('since', new Date(since).toISOString());
    fixed.set('until', new Date(until).toISOString());
    return address(`api/profile?${fixed}`);
  },
});
