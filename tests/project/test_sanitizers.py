"""No test can mistake a sanitizer's report for a refusal."""

import json
import os
import re
import sys

import pytest
import sanitizers
from support import ROOT, compile_program, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unsanitized(reason="it builds its own program with each sanitizer"),
]

PRESETS = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
FAULTS = [
    ("asan", "overrun", "heap-buffer-overflow"),
    ("asan", "overflow", "signed integer overflow"),
    ("asan", "leak", "detected memory leaks"),
    ("tsan", "race", "data race"),
]


def faulty_command(folder, preset):
    settings = next(each["cacheVariables"] for each in PRESETS if each["name"] == preset)
    compiler = f"{settings.get('CMAKE_C_COMPILER', 'cc')} {settings['CMAKE_C_FLAGS_RELEASE']}"
    return ["setarch", "--addr-no-randomize", str(compile_program(folder, "faulty.c", compiler))]


@pytest.mark.parametrize(("preset", "fault", "report"), FAULTS)
def test_run_accepts_no_report(tmp_path, preset, fault, report):
    command = faulty_command(tmp_path, preset)
    bare = {"PATH": os.environ["PATH"]} | dict.fromkeys(sanitizers.VARIABLES, "symbolize=0")
    run(*command, "nothing", status=1)
    with pytest.raises(AssertionError, match=report):
        run(*command, fault, status=None, env=bare)
    with pytest.raises(AssertionError, match=report):
        run("sh", "-c", '"$@" 2>/dev/null | cat', "sh", *command, fault, env=bare)
    # With nowhere to write its report, a sanitizer still has its status.
    to_stderr = [
        f"{name}={sanitizers.OPTIONS}:symbolize=0:log_path=stderr" for name in sanitizers.VARIABLES
    ]
    with pytest.raises(AssertionError, match="a sanitizer found a fault"):
        run("env", *to_stderr, *command, fault, status=None)


def test_a_report_fails_a_test_that_never_looks(tmp_path):
    command = [*faulty_command(tmp_path, "asan"), "overflow"]
    careless = tmp_path / "test_careless.py"
    careless.write_text(f"import subprocess\ndef test_it(): subprocess.Popen({command}).wait()\n")
    with_our_fixtures = ["-c", ROOT / "pyproject.toml", "-p", "conftest", "-p", "no:cacheprovider"]
    words = [sys.executable, "-m", "pytest", *with_our_fixtures, f"--basetemp={tmp_path}/inner"]
    path = {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/helpers"}
    done = run(*words, careless, env=os.environ | path, status=1)
    assert re.search(r"(?s)a sanitizer found a fault.*signed integer overflow", done.stdout)
