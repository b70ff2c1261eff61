"""Running the program under test, and the tools that it is compared with."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import sanitizers
from store import built_once

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build" / "release"))
UNSPOOL = BUILD / "unspool"
EMULATOR = (BUILD / "emulator").read_text().split()
IS_SANITIZED = "-fsanitize=" in (BUILD / "CMakeCache.txt").read_text()
PROGRAMS = ROOT / "tests" / "programs"


def unavailable(reason):
    """CI must run everything. Elsewhere the test is skipped, and says why."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(tool):
    """The path of a tool that the test cannot do without."""
    return shutil.which(tool) or unavailable(f"{tool} is not installed")


def run(*command, status=0, timeout=300, text=True, **options):
    """Runs a command, checks its exit status (unless that is None) and captures its output."""
    program = command[0] if isinstance(command[0], Path) else need(command[0])
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    if text:
        options.setdefault("errors", "surrogateescape")
    words = [str(word) for word in (program, *command[1:])]
    if Path(program).resolve().is_relative_to(BUILD.resolve()):
        words = [*EMULATOR, *words]
    options["env"] = sanitizers.watched(options.get("env", os.environ))
    done = subprocess.run(words, timeout=timeout, text=text, check=False, **options)
    sanitizers.check(done.returncode)
    assert status in (None, done.returncode), f"{words} gave {done.returncode}:\n{done.stderr}"
    return done


def unspool(*arguments, **options):
    return run(UNSPOOL, *arguments, **options)


def compile_into(folder, source, compiler, name, cwd=None):
    run(*compiler.split(), PROGRAMS / source, "-o", folder / name, cwd=cwd)
    return folder / name


def compile_program(folder, source, compiler="gcc -O2", name=None):
    """Builds one of tests/programs, or copies it if another test has. `compiler` has the flags."""
    name = name or Path(source).stem
    if "/" not in compiler and (PROGRAMS / source).is_relative_to(PROGRAMS):
        built = built_once(compile_into, source, compiler, name, ROOT)
        # A program that comes with other files knows where they were written.
        if os.listdir(built) == [name]:
            (folder / name).unlink(missing_ok=True)  # As a linker does.
            return Path(shutil.copy(built / name, folder))
    return compile_into(folder, source, compiler, name)


def symbol_address(binary, name):
    for line in run("nm", binary).stdout.splitlines():
        if line.endswith(f" {name}"):
            return int(line.split()[0], 16)
    raise LookupError(name)


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def library(name):
    """The path of one of the system's libraries."""
    return Path(run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()
