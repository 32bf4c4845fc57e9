// `cargo xtask lint` installs these.
const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  js.configs.recommended,
  { files: ['sframe-user/src/**'], languageOptions: { globals: globals.browser } },
  { files: ['**/mend.js'], languageOptions: { sourceType: 'script' } },
  { files: ['sframe-user/tests/**', '*.cjs'], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
];
