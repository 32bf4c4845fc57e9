// The page as a file that holds its own data.

import { byId } from './common.js';
import { Engine } from './engine.js';
import { Page } from './page.js';

/** @type {import('./types.js').Data} */
const ownData = JSON.parse(byId('data').textContent ?? '');
const ownEngine = new Engine(ownData);

new Page({
  name: ownData.name,
  unit: ownData.unit,
  isLive: false,
  hasTimes: ownData.sides[0].periods.length > 1,
  view: async (query) => ownEngine.view(query),
});
