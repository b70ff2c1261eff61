"""The library built for Windows, and its backtraces, under Wine."""

import fcntl
import re
import shutil
from collections import namedtuple

import pytest
from crash_reports import RUNS, names_in, read_reports
from support import BUILD, ROOT, line_of, need, run
from wine import MINGW, clang_for_windows, windows_path

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized(reason="it runs a build of its own")]

TOOLS = ROOT / "tests/tools/windows"
WAYS = ["table", "callback", "growable"]
THREAD_ROOT = ["BaseThreadInitThunk", "RtlUserThreadStart", "root"]
MAIN_ROOT = ["main", "__tmainCRTStartup", "mainCRTStartup", *THREAD_ROOT]

Frame = namedtuple("Frame", "name line method address module link_address")
Stack = namedtuple("Stack", "frames names")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has the DLL, which is built in place so that later runs need not."""
    need(MINGW)
    folder = tmp_path_factory.mktemp("on windows")
    built = BUILD / "tests/windows"
    launcher = f"-DCMAKE_C_COMPILER_LAUNCHER={TOOLS}/optimise-walks"
    with (ROOT / "CMakePresets.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run("cmake", "--preset", "windows", "-B", built, launcher, cwd=ROOT)
        run("cmake", "--build", built, "--target", "unspool_shared")
        shutil.copy(built / "src/libunspool.dll", folder)
    run(MINGW, "-DWIN32_LEAN_AND_MEAN", "-c", TOOLS / "jit.c", cwd=folder)
    return folder


def build(folder, name, compiler=f"{MINGW} -g", output=None):
    program = folder / f"{output or name}.exe"
    flags = ["-O2", "-fno-optimize-sibling-calls", "-DWIN32_LEAN_AND_MEAN", "-I", ROOT / "include"]
    inputs = [TOOLS / f"{name}.c", "jit.o", "libunspool.dll"]
    run(*compiler.split(), *flags, *inputs, "-o", program, cwd=folder)
    return program


def read_stacks(output):
    """`names` ends with the reason why the walk did."""
    for paragraph in output.strip().split("\n\n"):
        *lines, end = paragraph.splitlines()
        frames = [Frame(*line.split("|")) for line in lines]
        yield Stack(frames, [re.sub(r"\..*", "", frame.name) for frame in frames] + [end])


@pytest.fixture(scope="module")
def program(folder):
    return build(folder, "backtraces")


@pytest.fixture(scope="module")
def stacks_in(wine, program):
    return lambda *scene: list(read_stacks(wine(program, *scene, cwd=program.parent).stdout))


def test_names_lines_and_places(stacks_in, program):
    (stack,) = stacks_in("plain")
    assert stack.names == ["report", "plain", *MAIN_ROOT]
    assert [frame.method for frame in stack.frames] == ["registers"] + ["pdata"] * 6
    plain = stack.frames[1]
    assert int(plain.line) == line_of(TOOLS / "backtraces.c", "plainly")
    assert plain.module == windows_path(program)
    found = run("llvm-symbolizer-19", "--relative-address", "-e", program, plain.link_address)
    assert re.match(rf"plain\n.*backtraces.c:{plain.line}:", found.stdout)


def test_names_from_a_pdb(wine, folder):
    compiler = f"{clang_for_windows()} -g -gcodeview -Wl,--pdb=other.pdb,--strip-all"
    (stack,) = read_stacks(wine(build(folder, "backtraces", compiler, "other"), "plain").stdout)
    # The C library's static function is in no PDB.
    assert stack.names == ["report", "plain", "main", "?", *MAIN_ROOT[2:]]
    assert int(stack.frames[1].line) == line_of(TOOLS / "backtraces.c", "plainly")


@pytest.mark.parametrize("way", WAYS)
def test_a_table_serves_until_it_is_deleted(stacks_in, way):
    """The second function has another frame, and returns to the same address."""
    stacks = stacks_in("generated", way)
    whole, cut = ["report", "jit", "generated", *MAIN_ROOT], ["report", "jit", "no rule"]
    assert [stack.names for stack in stacks] == [whole, cut, whole, cut]
    assert len({stack.frames[1].address for stack in stacks}) == 1
    assert stacks[0].frames[2].method == "pdata"


@pytest.fixture(scope="module")
def single_step(folder):
    return build(folder, "single_step")


@pytest.mark.parametrize("way", WAYS)
def test_every_instruction(wine, single_step, way):
    done = wine(single_step, way)
    steps, in_jit, faults = map(int, re.findall(r"\d+", done.stdout))
    assert (in_jit, faults) == (57, 0), done.stderr
    assert steps > 2000


def test_names_from_the_registry_and_rules_from_windows(stacks_in):
    before, meanwhile, after = stacks_in("named")
    assert meanwhile.names == ["report", "script", "named", *MAIN_ROOT]
    assert meanwhile.frames[1].line == "7"
    assert before.names == after.names == ["report", "script", "no progress"]


def test_another_dll_at_the_same_address_and_path(stacks_in, folder):
    """They ask for the program's own base, so both are moved."""
    source = ROOT / "tests/tools/in_process/plugin.c"
    for name, size in [("first", 40), ("second", 80)]:
        flags = ["-Wl,--image-base=0x140000000", f"-DFRAME_SIZE={size}", f"-Dcall_back={name}"]
        run(MINGW, "-O2", "-shared", *flags, source, "-o", folder / f"{name}.dll")
    first, second = stacks_in("plugins")
    assert first.names == ["report", "from_plugin", "first", "plugins", *MAIN_ROOT]
    assert second.names == ["report", "from_plugin", "second", "plugins", *MAIN_ROOT]
    assert first.frames[2].address == second.frames[2].address
    assert first.frames[2].module.endswith("\\plug in é.dll")


def test_a_crash_from_its_context_and_from_its_handler(stacks_in):
    crashed, handling = stacks_in("crash", "write")
    assert crashed.names == ["write_nowhere", "jit", "crash", *MAIN_ROOT]
    assert int(crashed.frames[0].line) == line_of(TOOLS / "backtraces.c", "*nowhere = 1")
    dispatching = ["call_vectored_handlers", "dispatch_exception", "KiUserExceptionDispatcher"]
    assert handling.names == ["report", "on_crash", *dispatching, *crashed.names]


def test_a_call_through_a_bad_pointer(stacks_in):
    assert stacks_in("crash", "call")[0].names == ["?", "call_data", "jit", "crash", *MAIN_ROOT]


def test_a_thread_from_inside_and_suspended(stacks_in):
    inside, suspended = stacks_in("thread")
    assert inside.names == ["report", "spin", *THREAD_ROOT]
    assert suspended.names == ["spin", *THREAD_ROOT]


def test_a_stack_overflow(stacks_in):
    crashed = stacks_in("overflow")[0]
    # Ten frames of 200,000 bytes fit in the 2 MB that MinGW asks for.
    assert crashed.names == ["___chkstk_ms", *["descend"] * 11, "overflow", *MAIN_ROOT]


def test_a_thread_that_the_loader_is_starting(stacks_in):
    names = stacks_in("attach")[0].names
    loading = ["call_dll_entry_point", "call_tls_callbacks", "LdrInitializeThunk"]
    assert names == ["report", "on_attach", *loading, "root"]


def test_a_fiber(stacks_in):
    assert stacks_in("fiber")[0].names == ["report", "in_fiber", "start_fiber", "root"]


def test_a_guest(stacks_in):
    assert stacks_in("guest")[0].names == ["report_guest", "jit", "root"]


def test_wild_registers_touch_no_guard_page(wine, program):
    frame_count, state = wine(program, "wild").stdout.split()
    assert int(frame_count) > 20000 and state == "guarded"


def test_a_walk_through_modules_waits_for_no_loader_or_heap(wine, program):
    assert wine(program, "locked", timeout=30).stdout == "6root"


def test_stack_use(wine, program):
    frame_count, used = map(int, wine(program, "measure").stdout.split())
    assert frame_count == 8 and used < 4096


# ---- The crash handler ----

FAULT = ["store", "fault"]
START = MAIN_ROOT[:3]
NO_DEBUGGER = {"WINEDLLOVERRIDES": "winedbg.exe=d"}
ACCESS_VIOLATION, STACK_OVERFLOW = 0x05, 0xFD  # The low bytes of their codes.


@pytest.fixture(scope="module")
def crashes_in(wine, folder):
    program = build(folder, "crashing")

    def play(*scene, status=ACCESS_VIOLATION, program=program):
        for _ in range(RUNS):
            done = wine(program, *scene, status=status, cwd=folder, env=NO_DEBUGGER)
            yield done.stdout, read_reports(done.stderr)

    return play


def own_names(report):
    return [name.split(".")[0] for name in names_in(report, "crashing.exe", "late.dll")]


@pytest.mark.parametrize("scene", ["plain", "locks", "corrupt_heap"])
def test_a_crash_is_named_with_no_heap_or_lock(crashes_in, scene):
    for _, (report,) in crashes_in(scene):
        assert report.reason == "EXCEPTION_ACCESS_VIOLATION (0xc0000005) at address 0x10"
        assert own_names(report) == [*FAULT, scene, *START]
        assert int(report.named.frames[0].line) == line_of(TOOLS / "crashing.c", "nowhere = 1")


def test_a_crash_is_named_from_a_pdb_with_no_heap_or_lock(crashes_in, folder):
    compiler = f"{clang_for_windows()} -g -gcodeview -Wl,--pdb=with_pdb.pdb,--strip-all"
    for _, (report,) in crashes_in(
        "locks", program=build(folder, "crashing", compiler, "with_pdb")
    ):
        assert names_in(report, "with_pdb.exe")[:4] == [*FAULT, "locks", "main"]
        assert next(iter(report.modules.values())) != ""


def test_the_report_of_an_abort(crashes_in):
    for _, (report,) in crashes_in("aborts", status=3):
        assert report.reason == "SIGABRT" and own_names(report) == ["aborts", *START]


@pytest.mark.parametrize(
    ("scene", "callers"),
    [("overflow", ["overflow", *START]), ("thread_overflow", ["descend_on_thread"])],
)
def test_the_report_of_an_overflow(crashes_in, scene, callers):
    for _, (report,) in crashes_in(scene, status=STACK_OVERFLOW):
        names = own_names(report)
        assert names == ["descend"] * (len(names) - len(callers)) + callers
        assert report.raw.left_out > 1000 and report.raw.end == "root"


def test_threads_that_crash_at_once_give_one_report(crashes_in):
    for _, (report,) in crashes_in("at_once"):
        assert own_names(report) == [*FAULT, "fault_with_others"]


def test_a_crash_below_a_dll_that_is_loaded_later(crashes_in, folder):
    source = ROOT / "tests/tools/in_process/plugin.c"
    run(MINGW, "-O2", "-shared", "-DFRAME_SIZE=40", source, "-o", folder / "late.dll")
    for _, (report,) in crashes_in("late_library", "late.dll"):
        assert own_names(report) == [*FAULT, "call_back", "late_library", *START]


def test_naming_that_crashes(crashes_in):
    for _, (report,) in crashes_in("naming_fails"):
        assert (report.raw.end, report.remark) == ("root", "naming crashed")


def test_naming_that_hangs(crashes_in):
    for _, (report,) in crashes_in("naming_fails", "10"):
        assert (report.raw.end, report.remark) == ("root", "the time limit has passed")


@pytest.mark.parametrize("scene", ["closed_output", "blocked_output"])
def test_an_output_that_takes_no_report(crashes_in, scene):
    assert list(crashes_in(scene)) == [("", [])] * RUNS


def test_a_report_in_a_file(crashes_in, folder):
    assert list(crashes_in("plain", "a crash")) == [("", [])] * RUNS
    assert len(read_reports((folder / "a crash").read_text())) == RUNS


@pytest.mark.parametrize(("how", "report_count"), [([], 1), (["recovers"], 2)])
def test_an_earlier_filter(crashes_in, how, report_count):
    for printed, reports in crashes_in("earlier", *how):
        assert (printed, len(reports)) == ("earlier", report_count)
        assert own_names(reports[-1]) == [*FAULT, "earlier", *START]
