"""Reading our profiles back, with each format's own reader where there is one."""

import json
import os
from collections import Counter

from support import run
from waiting import wait_until


def pprof(path, *options):
    return run("/usr/lib/go-1.19/bin/go", "tool", "pprof", *options, path).stdout


def stacks_of_firefox(profile):
    weights = Counter()
    for thread in profile["threads"]:
        stacks, functions = thread["stackTable"], thread["funcTable"]
        for stack, weight in zip(
            thread["samples"]["stack"], thread["samples"]["weight"], strict=True
        ):
            chain = []
            while stack is not None:
                function = thread["frameTable"]["func"][stacks["frame"][stack]]
                chain.append(thread["stringArray"][functions["name"][function]])
                stack = stacks["prefix"][stack]
            weights[";".join([thread["name"], *reversed(chain)])] += weight
    return weights


def functions_in_firefox_profiler(path):
    options = {"env": {**os.environ, "PROFILER_CLI_SESSION_DIR": "."}, "cwd": path.parent}

    def ask(*words):
        return run("profiler-cli", *words, "--session", "ours", status=None, **options)

    def functions_once_loaded():
        answer = ask("thread", "functions", "--json")
        return answer.returncode == 0 and json.loads(answer.stdout)

    # It gives its daemon half a second to start. One that takes longer still loads the profile.
    loading = ask("load", path)
    try:
        assert not loading.returncode or "did not become ready" in loading.stderr, loading.stderr
        return wait_until(functions_once_loaded)
    finally:
        ask("stop")
