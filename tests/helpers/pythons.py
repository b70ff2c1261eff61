"""The versions of CPython that scripts/setup installs, and the programs that run in them."""

import ast
import re
from functools import cache
from pathlib import Path

from support import PROGRAMS, ROOT, compile_program, run, unavailable

# Debian's is stripped, and linked statically at a fixed address. A "t" is free-threaded.
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
DEBIAN = "3.11"
PARKED = PROGRAMS / "python" / "parked.py"
BUSY = PROGRAMS / "python" / "busy.py"
STALE = "[may be stale]"


def prefix_of(version):
    return Path("/usr") if version == DEBIAN else ROOT / "build/tools" / f"cpython-{version}"


def python(version=DEBIAN):
    path = prefix_of(version) / "bin" / f"python{version.rstrip('t')}"
    return path if path.exists() else unavailable(f"Python {version} is not installed")


def headers_of(version):
    return python(version).parents[1] / "include" / f"python{version}"


def in_container():
    """The start of a command that runs in a mount and a pid namespace of its own."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--kill-child"]
    if run(*unshare, "true", status=None).returncode:
        unavailable("it needs user namespaces")
    return unshare


def relay_library(folder, flags=""):
    compiler = f"gcc -O2 -g -shared -fPIC {flags}"
    return compile_program(folder, "python/relay.c", compiler, "librelay.so")


def script_stacks(text):
    """Each stack of `script -F ip,sym,dso,srcline` from its root: functions, modules and places."""
    frame = re.compile(r"^\t *[0-9a-f]+ (.*) \((.*)\)(?:\n  (.*))?$", re.MULTILINE)
    return [frame.findall(sample)[::-1] for sample in text.split("\n\n") if sample.strip()]


@cache
def lines_of_busy():
    """By line: the function that it is in, and those that it may call."""
    source = BUSY.read_text()
    owners = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            owners |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), node.name)
    return {
        number: (owners.get(number, "<module>"), line.partition("# calls ")[2].split())
        for number, line in enumerate(source.splitlines(), 1)
    }


def chain_of_busy(stack):
    """The frames of busy.py and of its library from work() or below on, as names and lines."""
    own = [
        (function.split(".")[-1], int(place.split(":")[1]) if module == "[python]" else None)
        for function, module, place in stack
        if place.startswith("busy.py:") or function in ("relay", "spin_left", "spin_right")
    ]
    return own if {"work", "relay", "spin_left", "spin_right"} & {name for name, _ in own} else []


def is_exact(chain):
    """Whether the chain is whole, and each frame is at a line of its own that calls the next."""
    callees = ["<module>", "run"]
    for name, line in chain:
        if name not in callees:
            return False
        if line is None:
            callees = ["called_back"] if name == "relay" else []
        elif line:  # Some instructions have none.
            owner, callees = lines_of_busy()[line]
            if owner != name:
                return False
        else:
            callees = []
    return True
