// scripts/lint finds these two under build/tools.
const javascript = require("@eslint/js");
const globals = require("globals");

module.exports = [
  javascript.configs.recommended,
  { files: ["viewer/*.js"], languageOptions: { globals: globals.browser } },
  // Classes are imported for the sake of type annotations too.
  {
    files: ["viewer/*.js"],
    rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^[A-Z][a-z]" }] },
  },
  {
    files: ["tests/**/*.js", "scripts/*.js"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
];
