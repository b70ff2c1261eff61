"""Makes a sanitizer's report fail the test, whatever the test expects of the program.

A sanitizer exits with 1 by default, as unspool does when it refuses its input. So it gets a status
of its own. A shell or a pipe may hide that status, so each report also goes to a file.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

STATUS = 86
VARIABLES = ["ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"]

REPORTS = Path(tempfile.mkdtemp(prefix="sanitizer-reports-"))
REPORTS.chmod(0o1777)  # Some tests run the program as another user.
atexit.register(shutil.rmtree, REPORTS, ignore_errors=True)
OPTIONS = f"exitcode={STATUS}:log_path='{REPORTS}/report'"


def watched(environment):
    """The environment, with our options after any that it has: the last ones win."""
    theirs = {name: environment.get(name, "").removesuffix(f":{OPTIONS}") for name in VARIABLES}
    return {**environment, **{name: f"{given}:{OPTIONS}" for name, given in theirs.items()}}


def check(status=None):
    """Fails if a program ended with a sanitizer's status, or any has left a report."""
    reports = ""
    for name in os.listdir(REPORTS):
        reports += f"{name}:\n{(REPORTS / name).read_text(errors='replace')}"
        (REPORTS / name).unlink()
    assert status != STATUS and not reports, f"a sanitizer found a fault\n{reports}"
