"""What takes time to build is built once, for all the workers and all the builds under test.

The store lasts for one run of scripts/test, or else of pytest, so nothing in it can be stale.
"""

import atexit
import fcntl
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

if "UNSPOOL_TEST_STORE" not in os.environ:  # The workers inherit it.
    os.environ["UNSPOOL_TEST_STORE"] = tempfile.mkdtemp(prefix="test-store-")
    atexit.register(shutil.rmtree, os.environ["UNSPOOL_TEST_STORE"], ignore_errors=True)
STORE = Path(os.environ["UNSPOOL_TEST_STORE"])


def built_once(build, *arguments):
    """The folder that `build(folder, *arguments)` has filled. Change nothing in it."""
    key = repr((build.__module__, build.__qualname__, arguments))
    folder = STORE / hashlib.sha256(key.encode()).hexdigest()[:16]
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder, *arguments)
            folder.with_suffix(".done").touch()
    return folder
