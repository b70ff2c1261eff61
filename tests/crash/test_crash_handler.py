"""The crash handler on Linux. tests/tools/crashing sets each scene."""

import os
import re
import struct
from signal import SIGABRT, SIGBUS, SIGILL, SIGSEGV, SIGTRAP

import pytest
from binaries import build_id
from crash_reports import RUNS, names_in, read_reports
from java import java_command
from support import BUILD, PROGRAMS, ROOT, line_of, run
from symbol_files import dump_symbols

from threads import core_of

pytestmark = pytest.mark.unsanitized(reason="a sanitizer has its own handlers, heap and threads")

SOURCE = ROOT / "tests/tools/crashing/crashing.c"
PROGRAM = BUILD / "tests/tools/crashing/crashing"
PLUGIN = BUILD / "tests/tools/crashing/libcrashing_plugin.so"
PRELOADED = {"LD_PRELOAD": str(BUILD / "libunspool-crash.so"), "UNSPOOL_CRASH_TIMEOUT": "200"}
SHARED = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lunspool"]
STATIC = [BUILD / "src/libunspool.a", "-ldeflate", "-lzstd", "-llzma"]
FAULT = ["store", "fault"]
MAIN = ["main", "_start"]
NO_NAMES, NO_THREAD_HOOK, EARLIER_FIRST = "flags=1", "flags=2", "flags=4"
EARLIER_STATUS = 42
RIP_IN_STATUS = 112 + 16 * 8


def plays(*scene, status=-SIGSEGV, program=PROGRAM, env=None, runs=RUNS, **options):
    """Gives what each run has printed, and its reports."""
    for _ in range(runs):
        done = run(program, *scene, status=status, env=os.environ | (env or {}), **options)
        yield done.stdout, read_reports(done.stderr)


def reports_of(*scene, **options):
    for _, (report,) in plays(*scene, **options):
        yield report


def report_of(*scene, **options):
    return next(reports_of(*scene, **options))


def own_names(report):
    return names_in(report, "crashing", PLUGIN.name)


@pytest.mark.portable
def test_addresses_build_ids_and_then_names():
    report = report_of("plain")
    assert report.reason == "SIGSEGV (SEGV_MAPERR) at address 0x10"
    assert report.thread == report.process
    assert own_names(report) == [*FAULT, "plain", *MAIN]
    assert report.raw.end == "root"
    assert report.modules[str(PROGRAM.resolve())] == build_id(PROGRAM)
    store, fault, _, main = report.named.frames[:4]
    assert (store.method, fault.method) == ("inlined", "registers")
    assert [int(frame.line) for frame in (store, fault, main)] == [
        line_of(SOURCE, text) for text in ("nowhere = 1", "/* Inlined. */", "].play();")
    ]
    assert f"crashing.c:{main.line}" in run("llvm-symbolizer-19", "-e", PROGRAM, main.offset).stdout


@pytest.mark.portable
@pytest.mark.parametrize(
    ("scene", "signals", "reason"),
    [
        ("aborts", [SIGABRT], "SIGABRT$"),
        ("traps", [SIGILL, SIGTRAP], r"SIG(ILL|TRAP) \(\w+\) at address"),
        ("read_only", [SIGSEGV], r"SIGSEGV \(SEGV_ACCERR\) at address"),
        ("past_file", [SIGBUS], r"SIGBUS \(BUS_ADRERR\) at address"),
        ("sent", [SIGSEGV], "SIGSEGV$"),
    ],
)
def test_each_kind_of_crash(scene, signals, reason):
    for _ in range(RUNS if scene == "aborts" else 1):
        done = run(PROGRAM, scene, status=None)
        (report,) = read_reports(done.stderr)
        assert -done.returncode in signals and re.match(reason, report.reason)
        assert own_names(report) == [scene, *MAIN]


@pytest.mark.parametrize(
    "scene", ["plain", "aborts", "traps", "read_only", "past_file", "sent", "earlier"]
)
def test_the_core_is_as_it_would_have_been(tmp_path, scene):
    def death(*options):
        folder = tmp_path / str(len(options))
        folder.mkdir()
        core = core_of(folder, "setarch", "-R", PROGRAM, scene, *options)
        assert os.listdir(core.parent) == [core.name]
        notes = core.read_bytes()
        # The first of each is of the thread that has crashed.
        status, signal = (notes.index(kind + b"CORE\0") + 12 for kind in (b"\1\0\0\0", b"IGIS"))
        number, _, code = struct.unpack_from("<3i", notes, signal)
        return number, code, struct.unpack_from("<Q", notes, status + RIP_IN_STATUS)

    assert death() == death("bare")


def test_a_rarer_code_has_its_name():
    (report,) = read_reports(run(PROGRAM, "protection_key", status=-SIGSEGV).stderr)
    assert report.reason == "SIGSEGV (SEGV_PKUERR) at address 0x0"


def test_an_ignored_signal_stays_ignored():
    printed, (report,) = next(plays("ignored"))
    assert printed == "went on\n" and own_names(report) == [*FAULT, "ignored", *MAIN]


def test_a_second_install_and_the_programs_own_backtraces_change_nothing():
    assert own_names(report_of("twice_installed")) == [*FAULT, "twice_installed", *MAIN]


def test_registered_code_is_named():
    first = report_of("generated").named.frames[0]
    assert (first.name, first.module) == ("made?late", None)


# ---- Overflows ----


def check_overflow(report, callers):
    names = own_names(report)
    assert names == ["descend"] * (len(names) - len(callers)) + callers
    assert len(report.raw.frames) == 96 and report.raw.left_out > 1000
    assert int(report.raw.frames[-1].depth) == 95 + report.raw.left_out
    assert report.raw.end == "root"


def test_an_overflow_of_the_first_thread():
    for report in reports_of("overflow"):
        check_overflow(report, ["overflow", *MAIN])


@pytest.mark.portable
@pytest.mark.parametrize(
    ("scene", "callers"),
    [
        ("thread_overflow", []),
        ("c11_overflow", ["descend_on_c11_thread"]),
        ("older_thread_overflow", ["add_and_descend"]),
        ("late_library_overflow", []),
    ],
)
def test_an_overflow_of_another_thread(scene, callers):
    for report in reports_of(scene, f"plugin={PLUGIN}"):
        assert report.thread != report.process
        check_overflow(report, ["descend_on_thread", *callers])


def test_a_small_signal_stack_is_enough():
    for report in reports_of("small_signal_stack"):
        check_overflow(report, ["descend_on_thread", "descend_with_small_stack"])


def test_threads_can_be_left_alone():
    assert next(plays("thread_overflow", NO_THREAD_HOOK)) == ("", [])


def test_a_signal_stack_goes_with_its_thread():
    assert run(PROGRAM, "short_threads").stdout == "0 more\n"


# ---- The heap and the locks ----


@pytest.fixture(scope="module")
def static_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("static") / "crashing"
    flags = ["-g", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-static", "-I", ROOT / "include"]
    sources = sorted(path for path in SOURCE.parent.glob("*.c") if path.name != "plugin.c")
    run("gcc", *flags, *sources, *STATIC, "-o", program)
    return program


@pytest.mark.portable
@pytest.mark.parametrize("scene", ["corrupt_heap", "malloc_lock", "loader_lock", "no_descriptors"])
def test_names_need_no_heap_lock_or_descriptor(tmp_path, scene):
    os.mkfifo(tmp_path / "fifo")
    for report in reports_of(scene, f"fifo={tmp_path}/fifo"):
        assert own_names(report) == [*FAULT, scene, *MAIN]


def test_an_abort_inside_malloc():
    for report in reports_of("abort_in_malloc", status=-SIGABRT):
        assert own_names(report) == ["abort_in_malloc", *MAIN]


@pytest.mark.parametrize("scene", ["corrupt_heap", "malloc_lock"])
def test_a_static_program_needs_no_heap_either(static_program, scene):
    for report in reports_of(scene, program=static_program):
        assert own_names(report)[:4] == [*FAULT, scene, "main"]


def test_cpp_with_its_own_malloc_and_compressed_debug_info(tmp_path):
    program, source = tmp_path / "program", PROGRAMS / "crashes_in_malloc.cpp"
    run("g++", "-g", "-gz", "-I", ROOT / "include", source, *STATIC, "-o", program)
    report = report_of(program=program)
    assert names_in(report, "program") == ["malloc", "shop::order(int)", *MAIN]
    assert int(report.named.frames[0].line) == line_of(source, "*nowhere = 1")


# ---- Other threads and processes ----


@pytest.mark.portable
def test_threads_that_crash_at_once_give_one_report():
    for report in reports_of("at_once"):
        assert own_names(report) == [*FAULT, "fault_with_others"]


def test_an_exit_during_the_report_does_not_hide_the_crash():
    assert list(plays("exit_meanwhile")) == [("", [])] * RUNS


@pytest.mark.portable
def test_a_forked_child():
    for printed, (report,) in plays("forked", status=0):
        assert printed == f"child {report.process} died of {SIGSEGV:d}\n"
        assert own_names(report) == [*FAULT, "forked", *MAIN]


@pytest.mark.portable
def test_a_library_that_is_loaded_later():
    plugin_id = build_id(PLUGIN)
    for report in reports_of("late_library", f"plugin={PLUGIN}"):
        assert own_names(report) == ["fault_in_plugin", "late_library", *MAIN]
        assert report.modules[str(PLUGIN)] == plugin_id


def test_a_library_with_a_relative_path_is_named_after_a_change_of_folder():
    report = report_of("late_library", f"plugin=./{PLUGIN.name}", "moves", cwd=PLUGIN.parent)
    assert own_names(report) == ["fault_in_plugin", "late_library", *MAIN]


def test_rules_that_only_a_file_has_serve_the_named_stack(tmp_path):
    plugin = tmp_path / PLUGIN.name
    flags = ["-O2", "-g", "-shared", "-fPIC", "-fno-asynchronous-unwind-tables"]
    run("gcc", *flags, SOURCE.with_name("plugin.c"), "-o", plugin)
    frames = report_of("late_library", f"plugin={plugin}").named.frames
    assert [frame.name for frame in frames[:3]] == ["fault_in_plugin", "late_library", "main"]
    assert frames[1].method == "debug_frame"


# ---- Trouble inside the handler ----


@pytest.mark.portable
@pytest.mark.parametrize(
    ("scene", "remark"),
    [
        (["naming_crashes"], "naming crashed"),
        (["naming_hangs", "limit=10"], "the time limit has passed"),
        (["naming_hangs", NO_NAMES], ""),
    ],
)
def test_the_addresses_outlast_the_names(scene, remark):
    for report in reports_of(*scene):
        assert (report.remark, report.named.frames, report.raw.end) == (remark, [], "root")
        assert str(PROGRAM.resolve()) in report.modules


@pytest.mark.parametrize("how", ["faults", "aborts"])
def test_a_crash_in_the_walk(how):
    for report in reports_of("walk_fails", how):
        assert own_names(report) == [*FAULT, "walk_fails", *MAIN]


@pytest.mark.slow
def test_a_hang_in_the_walk():
    report = report_of("walk_fails", "hangs", "limit=10", NO_NAMES)
    assert (report.raw.frames[0].module, report.raw.end) == ("crashing", "root")


# ---- The output ----


# Not for the cross builds: qemu writes its own last words to the same output.
@pytest.mark.parametrize(
    ("scene", "signal"),
    [("closed_output", SIGSEGV), ("unread_output", SIGABRT), ("blocked_output", SIGSEGV)],
)
def test_an_output_that_takes_nothing(scene, signal):
    assert list(plays(scene, "limit=10", status=-signal)) == [("", [])] * RUNS


def test_another_descriptor():
    printed, reports = next(plays("plain", "stdout"))
    assert (len(read_reports(printed)), reports) == (1, [])


def test_a_file_is_appended_to_where_it_was_at_the_install(tmp_path):
    assert list(plays("plain", "path=a crash", "moves", cwd=tmp_path, runs=2)) == [("", [])] * 2
    reports = read_reports((tmp_path / "a crash").read_text())
    assert [own_names(report) for report in reports] == [[*FAULT, "plain", *MAIN]] * 2


@pytest.mark.parametrize("path", ["missing/crash", "/dev/full"])
def test_a_file_that_cannot_be_written_leaves_the_report_to_stderr(tmp_path, path):
    assert own_names(report_of("plain", f"path={path}", cwd=tmp_path)) == [*FAULT, "plain", *MAIN]


@pytest.fixture
def stripped(tmp_path):
    (tmp_path / "debug").mkdir()
    run("objcopy", "--only-keep-debug", PROGRAM, tmp_path / "debug/anything")
    run("strip", PROGRAM, "-o", tmp_path / "crashing")
    return tmp_path / "crashing"


def test_a_stripped_program_has_names_only_from_its_debug_file(stripped):
    assert own_names(report_of("plain", program=stripped)) == ["??"] * 4
    report = report_of("malloc_lock", f"debug={stripped.parent}/debug", program=stripped)
    assert own_names(report) == [*FAULT, "malloc_lock", *MAIN]


def test_a_symbol_file_that_is_large_enough_for_threads_to_index(stripped):
    store = stripped.parent / "store"
    with dump_symbols(store, PROGRAM).open("a") as file:
        file.writelines(f"FUNC {number + (1 << 30):x} 1 0 {'f' * 80}\n" for number in range(10**5))
    report = report_of("malloc_lock", f"debug={store}", program=stripped)
    assert own_names(report) == [*FAULT, "malloc_lock", *MAIN]


# ---- Earlier handlers ----


@pytest.mark.portable
@pytest.mark.parametrize(
    ("how", "status"),
    [
        ("resets", -SIGSEGV),
        ("once", -SIGSEGV),
        ("like_runtime", -SIGSEGV),
        ("exits", EARLIER_STATUS),
    ],
)
def test_an_earlier_handler_runs(how, status):
    for printed, (report,) in plays("earlier", how, status=status):
        assert printed == "earlier\n" and own_names(report) == [*FAULT, "earlier", *MAIN]


def test_an_earlier_handlers_exit_cuts_no_report_short():
    for report in reports_of("earlier_at_once", "exits", status=EARLIER_STATUS):
        assert own_names(report) == [*FAULT, "fault_with_others"]


@pytest.mark.parametrize("how", ["blocked", "nested"])
def test_an_earlier_handler_that_crashes(how):
    for _, reports in plays("earlier", "faults", how):
        assert own_names(reports[0]) == [*FAULT, "earlier", *MAIN]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("how", "false_alarms"), [("returns", 1), ("jumps", 1), ("like_runtime", 0), (EARLIER_FIRST, 0)]
)
def test_an_earlier_handler_that_recovers(how, false_alarms):
    for printed, reports in plays("recovers", how):
        assert printed == "recovered\nearlier\n" and len(reports) == false_alarms + 1
        assert own_names(reports[-1]) == [*FAULT, "recovers", *MAIN]


@pytest.fixture(scope="module")
def installer(tmp_path_factory):
    library = tmp_path_factory.mktemp("installer") / "installer.so"
    flags = ["-shared", "-fPIC", "-I", ROOT / "include"]
    run("gcc", *flags, PROGRAMS / "installs_handler.c", *SHARED, "-o", library)
    return library


@pytest.mark.slow
def test_a_jvm_keeps_working(installer):
    done = run(*java_command(17, "Recovers", installer, flags=["-Xint", "-Xss256k"]))
    assert (done.stdout, done.stderr) == ("200\n", "")


@pytest.mark.slow
def test_go_keeps_working(tmp_path, installer):
    run("go", "build", "-o", tmp_path / "recovers", PROGRAMS / "go/recovers.go")
    assert run(tmp_path / "recovers", installer).stderr == "100\n"


# ---- Preloading, and the example ----


@pytest.mark.parametrize(
    ("scene", "callers"),
    [
        ("thread_overflow", []),
        ("c11_overflow", ["descend_on_c11_thread"]),
        ("late_library_overflow", []),
    ],
)
def test_preloading_covers_every_thread(scene, callers):
    for report in reports_of(scene, "bare", f"plugin={PLUGIN}", env=PRELOADED):
        check_overflow(report, ["descend_on_thread", *callers])
        assert {frame.module for frame in report.raw.frames} == {"crashing", "libc.so.6"}


def test_preloading_into_a_program_that_has_the_handler_gives_one_report():
    check_overflow(report_of("thread_overflow", env=PRELOADED), ["descend_on_thread"])


def test_preloading_into_a_shell():
    report = report_of("-c", "kill -ABRT $$", program="sh", env=PRELOADED, status=-SIGABRT)
    assert "kill" in report.named.frames[0].name and report.named.end == "root"


def test_the_variables_of_the_preloaded_library(stripped, tmp_path):
    places = {"UNSPOOL_CRASH_OUTPUT": "log", "UNSPOOL_CRASH_DEBUG_DIR": f"{tmp_path}/debug"}
    next(plays("plain", "bare", program=stripped, env=PRELOADED | places, cwd=tmp_path))
    (report,) = read_reports((tmp_path / "log").read_text())
    assert own_names(report) == [*FAULT, "plain", *MAIN]
    report = report_of("plain", "bare", env=PRELOADED | {"UNSPOOL_CRASH_TIMEOUT": "0"})
    assert (report.raw.end, report.named.frames, report.remark) == ("root", [], "")
    done = run("true", env=os.environ | PRELOADED | {"UNSPOOL_CRASH_TIMEOUT": "soon"})
    assert "UNSPOOL_CRASH_TIMEOUT is not a number of seconds" in done.stderr


@pytest.mark.portable
def test_the_example():
    report = report_of(program=BUILD / "examples/crash_handler")
    assert [frame.offset for frame in report.raw.frames if frame.module == "crash_handler"][3:]
    # It has the default time limit, which a busy machine may reach.
    if not report.remark:
        assert names_in(report, "crash_handler") == ["look_up", "add_up", "add_up", *MAIN]
