// `make lint` puts these packages on NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["target"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.worker } },
];
