"""Comparing a profile of elapsed time with what programs/waits.c measured of itself."""

import re
from collections import Counter

NO_STACK = "[cut: unavailable];[unknown]"
MAIN = r"waits;_start;__libc_start_main;__libc_start_call_main;main;timed"
THREAD = r"(waits|holder);(__clone3?|clone3?|thread_start);start_thread"


def measured(output):
    """Each function's elapsed time, and its processor time."""
    elapsed, used = Counter(), Counter()
    for name, *times in re.findall(r"(?m)^(\w+) (\d+) (\d+)$", output):
        elapsed[name] += int(times[0])
        used[name] += int(times[1])
    return elapsed, used


def plain(weights):
    """Without symbol versions, or the suffixes of clones."""
    result = Counter()
    for stack, weight in weights.items():
        result[re.sub(r"@+[\w.]+|\.(constprop|isra|part)\.\d+|_impl\b", "", stack)] += weight
    return result


def weight_under(weights, chain):
    """Of the stacks that begin with frames which match."""
    return sum(n for stack, n in plain(weights).items() if re.match(f"{chain}(;|$)", stack))


def weight_without_stack(weights):
    return sum(n for stack, n in weights.items() if stack.endswith(NO_STACK))
