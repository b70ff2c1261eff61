"""Fixtures that all the end-to-end tests share. Plain helpers are in helpers/."""

import gc
import os
import shutil
import signal

import pytest
import sanitizers
from live import is_live
from recordings import DWARF, SOURCES, need_sampling, need_source, record
from support import IS_SANITIZED, ROOT, compile_program
from waiting import HANG_SECONDS
from wine import wine_session


def pytest_configure():
    os.environ.update(sanitizers.watched(os.environ))
    # nohup and a shell's & leave these ignored. A child inherits that, but not a handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Ends a test that hangs in a read or a wait. It repeats, as cleaning up may hang too."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.setitimer(signal.ITIMER_REAL, 2 * HANG_SECONDS, 10)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def pytest_collection_finish():
    """Some tests hold millions of small objects, which Python would search for cycles too often."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.hookimpl(tryfirst=True)  # Before -m looks at the marks.
def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        mark = item.get_closest_marker("unsanitized")
        if mark and not mark.kwargs.get("reason"):
            raise pytest.UsageError(f"{item.nodeid}: the mark `unsanitized` needs a reason")
        return mark and IS_SANITIZED

    for item in filter(is_live, items):
        item.add_marker("live")
    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    """Catches the reports of programs that were not started by run()."""
    yield
    sanitizers.check()


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keeps perf's build-id cache, and any debuginfod setting, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")))
        patch.setenv("GOCACHE", str(ROOT / "build/go-cache"))
        patch.setenv("HOME", str(home))
        patch.delenv("PERF_BUILDID_DIR", raising=False)
        patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
        patch.delenv("DEBUGINFOD_URLS", raising=False)
        yield home


@pytest.fixture(autouse=True)
def empty_cache(private_home):
    """Or a test would find the binaries that perf cached for whichever tests came before it."""
    shutil.rmtree(private_home / ".debug", ignore_errors=True)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    """For tests of `unspool record`, which writes to the current folder."""
    need_sampling()
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=SOURCES)
def source(request):
    """The option of `unspool record` for each of its sources in turn."""
    need_source(request.param)
    return f"--source={request.param}"


@pytest.fixture(scope="session")
def subject(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("subject"), "subject.c", "gcc -O2 -g")


@pytest.fixture(scope="session")
def plain_recording(tmp_path_factory, subject):
    options = f"{DWARF} -e cpu-clock:u"
    return record(tmp_path_factory.mktemp("plain"), subject, "plain", options=options)


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """Runs a Windows program, as `wine(exe, *arguments, cwd=...)`."""
    with wine_session(tmp_path_factory.mktemp("wine")) as run_program:
        yield run_program
