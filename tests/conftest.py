"""Fixtures that all the end-to-end tests share. Plain helpers are in helpers/."""

import os
import shutil

import pytest
from recordings import record
from support import compile_program
from wine import wine_session


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keeps perf's build-id cache, and any debuginfod setting, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")))
        patch.setenv("HOME", str(home))
        patch.delenv("PERF_BUILDID_DIR", raising=False)
        patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
        patch.delenv("DEBUGINFOD_URLS", raising=False)
        yield home


@pytest.fixture(autouse=True)
def empty_cache(private_home):
    """Or a test would find the binaries that perf cached for whichever tests came before it."""
    shutil.rmtree(private_home / ".debug", ignore_errors=True)


@pytest.fixture(scope="session")
def subject(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("subject"), "subject.c", "gcc -O2 -g")


@pytest.fixture(scope="session")
def plain_recording(tmp_path_factory, subject):
    return record(tmp_path_factory.mktemp("plain"), subject, "plain")


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """Runs a Windows program, as `wine(exe, *arguments, cwd=...)`."""
    with wine_session(tmp_path_factory.mktemp("wine")) as run_program:
        yield run_program
