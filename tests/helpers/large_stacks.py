"""The chains that programs/large_stacks.c and programs/go/switches.go have by construction."""

import re
from itertools import groupby

MAIN = "_start;__libc_start_main;__libc_start_call_main;main;go_on"
THREAD = "clone3?;start_thread;in_thread;go_on"
FIBER = r"\[libc.so.6\];in_fiber;go_on"  # makecontext's return address follows no call.
# How the C library raises a signal, and how it returns from one.
SIGNAL = r"interrupt;(\w*(raise|kill|restore|sigreturn|vsyscall|do_syscall)\w*;)+handler;go_on"

INTO_C = r"runtime.cgocall;runtime.asmcgocall;(\w+;)?"
GO_MAIN = r"runtime.goexit;runtime.main;main.main"
THROUGH_C = (
    rf"{GO_MAIN};main.throughC;main._Cfunc_relay;{INTO_C}relay;callBack;crosscall2;"
    r"runtime.cgocallback;(runtime.cgocallbackg(\*2)?;)+runtime.cgocallbackg1;_cgoexp_\w+;"
    rf"(main.callBack;)?main._Cfunc_burn;{INTO_C}burn"
)


def shortened(weights, function):
    """The weights of the folded stacks that end in a function, with a run as in `recurse*100`."""
    found = {}
    for stack, weight in weights.items():
        names = re.sub(
            r"@@[^;]*|\.(constprop|isra|abi0)(\.\d+)?|_impl\b|(?<=;)__(?=clone)", "", stack
        )
        names = re.sub(r"([^;]+)\+0x\w+", r"[\1]", names)  # Addresses differ between C libraries.
        runs = [(name, len(list(same))) for name, same in groupby(names.split(";")[1:])]
        if runs[-1][0] == function:
            short = ";".join(name if count == 1 else f"{name}*{count}" for name, count in runs)
            found[short] = found.get(short, 0) + weight
    return found
