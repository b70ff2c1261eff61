// named.js [FOLDER]: prints its pid, computes, and then starts a worker in FOLDER.
"use strict";
const fs = require("fs");
const { Worker, isMainThread } = require("worker_threads");

function hot(n) {
  return n < 2 ? n : hot(n - 1) + hot(n - 2);
}

// It runs once, so it is interpreted.
function cold() {
  const end = process.cpuUsage().user + 300_000;
  while (process.cpuUsage().user < end) hot(24);
}

// The recorder removes V8's logs while we run. It never waits for us, so we wait for it.
function awaitEmptyFolder() {
  if (process.env.AWAITS_REMOVAL && fs.readdirSync(".").some((name) => name.endsWith("v8.log")))
    setTimeout(awaitEmptyFolder, 5);
}

if (isMainThread) {
  console.log(process.pid);
  cold();
  if (process.env.AWAIT_RECORDER) require("child_process").execSync(process.env.AWAIT_RECORDER);
  if (process.argv[2]) {
    process.chdir(process.argv[2]);
    new Worker(__filename);
  }
}
awaitEmptyFolder();
