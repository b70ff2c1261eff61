// Runs through the interpreter, both compilers, builtins, and native code that calls back.
const vm = require("vm");

function leaf(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += Math.sqrt(i) % 7;
  return sum;
}

function fibonacci(n) {
  return n < 2 ? leaf(20) : fibonacci(n - 1) + fibonacci(n - 2);
}

function sorts() {
  const items = Array.from({ length: 2000 }, (_, i) => ({ key: (i * 7919) % 2003 }));
  return items.sort((a, b) => a.key - b.key).map((item) => `${item.key}`).length;
}

function parses() {
  return JSON.parse(`[${"1,".repeat(500)}1]`, (key, value) => (key ? leaf(50) : value));
}

function outer() {
  return fibonacci(15) + sorts() + parses().length + /(a|b)*c/.test("ab".repeat(300));
}

const context = vm.createContext({ outer });
while (process.cpuUsage().user < 1000 * Number(process.argv[2])) {
  vm.runInContext("outer()", context);
}
