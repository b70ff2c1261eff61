// trap.js MODULE: makes tests/programs/wasm/inlined.c divide by zero.
const bytes = require("node:fs").readFileSync(process.argv[2]);
const imports = { host: { report() {} } };
new WebAssembly.Instance(new WebAssembly.Module(bytes), imports).exports.run(3, 0);
