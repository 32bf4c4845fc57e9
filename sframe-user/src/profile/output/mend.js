// Mends inferno's script, which comes before this one in each flame graph.
/* global search:writable, zoom:writable, unzoom:writable, g_to_func:writable, searching:writable */
/* exported g_to_func */
/* global reset_search, matchedtxt, get_params, parse_params */

{
  const theirs = { search, zoom, unzoom };
  let term = '';

  // A title ends in its frame's figures, which are no part of the name.
  g_to_func = (frame) => frame.querySelector('title')?.textContent?.replace(/ \([^(]*\)$/, '') ?? '';

  // Text such as operator++ or f(int) is meant as it is, whatever else it may mean.
  search = (text) => {
    term = text.trim();
    const plain = term.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    let expression = plain;
    try {
      expression = `${new RegExp(term).source}|${plain}`;
    } catch {
      // It is only text.
    }
    reset_search();
    searching = 1;
    theirs.search(expression);
    history.replaceState(null, '', parse_params({ ...get_params(), s: term }));
    matchedtxt.classList.toggle('hide', !term);
  };

  // The share is of what is in sight, so each zoom changes it.
  zoom = (frame) => {
    theirs.zoom(frame);
    if (searching) search(term);
  };
  unzoom = () => {
    theirs.unzoom();
    if (searching) search(term);
  };

  // Whole stacks make a tall graph, whose first screen would show only the tips of its spikes.
  addEventListener('load', () => scrollTo(0, 1e7));
}
