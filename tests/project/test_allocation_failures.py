"""Each allocation of a command fails in turn: the output is unchanged, or a message says why."""

import os
import re
import shutil
import struct

import pytest
import simpleperf_data
from emulation import MACOS_ARM64, WINDOWS_X86, build_program
from mach_o import code_of
from pdb_files import DEBUG, text_range
from perf_data import IN_KERNEL, KERNEL_CONTEXT, RAW, SAMPLE_ID_ALL, USER_CONTEXT, Recording, words
from profiles import TOOLS
from recordings import DWARF, record
from support import BUILD, PROGRAMS, ROOT, UNSPOOL, compile_program, line_of, run
from symbol_files import BASE, ID, dump_of_stack, write_symbols

from threads import await_states, build_threads, core_of, running

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unsanitized(reason="a sanitizer's allocator would take the place of ours"),
]

COMMANDS = {
    "script": "script -i perf.data --symfs . --jobs=2 -F +srcline --header --show-mmap-events",
    "folded": "export -i perf.data --symfs . --jobs=1 -o - --stitch --comms primes",
    "pprof": "export -i perf.data --symfs . --jobs=1 -o - --format pprof",
    "otlp": "export -i waits/made.data --jobs=1 -o - --format otlp",
    "firefox": "export -i perf.data --symfs . --jobs=1 -o - --format firefox",
    "html": "export -i perf.data --symfs . --jobs=1 -o - --format html",
    "data": "export -i perf.data --symfs . --jobs=1 -o - --format data",
    "svg": "export -i old.folded -o - --format svg --focus ma.n --hide ^_ --short-names",
    "shaped": "export -i perf.data --symfs . --jobs=1 -o - --fold-recursion --by-program",
    "diff": "diff old.folded perf.data --symfs . --jobs=1 --hide ^_",
    "diff-graph": "diff old.folded new.folded -o - --format html",
    "report": "report -i perf.data --symfs . --jobs=1 -s thread,line --limit 3",
    "callers": "report -i perf.data --symfs . --jobs=1 --function main",
    "intervals": "export -i intervals --jobs=1 -o - --format interval --unit web --since @1",
    "listing": "script -i intervals --jobs=1",
    "go": "script -i go-allocate.data --symfs symfs --jobs=1",
    "arm": "script -i thumb-in_handler.data --symfs symfs --jobs=1",
    "addr2line": "addr2line -fipCe names --jobs=1",
    "rules": "rules symfs/debug_frame",
    "wasm": "addr2line -fipe component.wasm 0x100 0x1000",
    "annotate": "annotate -e rust-opt.wasm rust-opt/wasm[0]--function[1]--run.clif",
    "sources": "annotate -e names --source names.txt",
    "macho": "addr2line -fipe macos/program --jobs=1",
    "pdb": "addr2line -fipCe windows/program.exe --jobs=1",
    "pe": "rules windows/program.exe",
    "core": "stack core --jobs=1 --no-lines",
    "minidump": "stack crash.dmp --jobs=1",
    "breakpad": "stack app.dmp --debug-dir store --jobs=1",
    "crashes": "stack crash.dmp crash.dmp --by-crash --scan --json --jobs=1 --no-lines",
    "maps": "script -i made.data --symfs . --kallsyms kallsyms --jobs=1",
    "names": "export -i notes.data --jobs=1 -o - --format data",
    "heap": "export -i log.data --symfs . --jobs=1 -o - --format data",
    "wakers": "export -i waits/made.data --jobs=1 -o - --format firefox --wakers",
    "switches": "export -i switches/made.data --jobs=1 -o - --format pprof",
    "kernel": "export -i made.data --kallsyms kallsyms --jobs=1 -o - --format data",
    "simpleperf": "script -i simpleperf.data --jobs=1",
    "jitdump": "script -i jit/perf.data --symfs jit --jobs=1 -F +srcline",
}
STORED = [
    "examples/demo/recording",
    *(f"tests/stored/{n}" for n in ("arm", "wasm", "breakpad", "heap", "notes", "intervals")),
]


def make_binaries(folder):
    """Returns some addresses of the code of each."""
    compile_program(folder, "names.cpp", "g++ -O2 -g -gz")
    listing = run("objdump", "--disassemble=main", "names", cwd=folder).stdout
    (folder / "names.txt").write_text(listing)
    for system in ("macos", "windows"):
        (folder / system).mkdir()
    mach_o = build_program(folder / "macos", MACOS_ARM64, "-O2 -g").rename(folder / "macos/program")
    run("dsymutil-19", mach_o)
    flags = f"-O2 {DEBUG} -std=c++17 -fno-exceptions"
    pe = build_program(folder / "windows", WINDOWS_X86, flags, "classes.cpp")
    pe = pe.rename(folder / "windows/program.exe")
    return [*range(0x1000, 0x1400, 16), *code_of(mach_o)[::40], *text_range(pe)[::40]]


def make_simpleperf_recording(folder):
    made, kernel = simpleperf_data.Recording(), 2**64 - 2**31
    kallsyms = f"{kernel:x} T first\n{kernel + 0x100:x} T _etext\n".encode().ljust(70_000)
    made.add_own(simpleperf_data.KALLSYMS, simpleperf_data.counted(kallsyms))
    bytecode = simpleperf_data.File("/base.vdex", simpleperf_data.DEX, [(0, 8, "Main.run")])
    made.list_files(simpleperf_data.FILES_2, [bytecode])
    made.map(0x10000, 0x1000, bytecode.path, protection=simpleperf_data.READ)
    made.sample(0x10000, kernel=[kernel])
    made.save(folder)


def make_recordings_of_waits(folder):
    """Ours has a wait in two parts, with its waker. perf's has one that ends, and one open."""
    later_part, earlier_part, switch, out, has_switches = 1, 2, 14, 1 << 13, 1 << 26
    ours = Recording(["wall:blocked", "wall:waker"], more_fields=RAW)
    for event, pid, flags in [(1, 7, later_part), (2, 8, 0), (1, 7, earlier_part)]:
        ours.sample(0x10000, pid=pid, event=event, more=struct.pack("<IQI", 12, 0, flags))
    perfs = Recording(["sched:sched_switch"])
    perfs.start = perfs.start.replace(words(SAMPLE_ID_ALL), words(SAMPLE_ID_ALL | has_switches))
    for pid in (7, 8):
        perfs.sample(0x10000, pid=pid)
        perfs.add(switch, b"", out, pid)
    perfs.add(switch, b"", 0, 7)
    for name, made in {"waits": ours, "switches": perfs}.items():
        (folder / name).mkdir()
        made.save(folder / name)


def make_recordings(folder):
    kernel, recording = 2**64 - 2**31, Recording()
    recording.map(0x10000, 0x1000, "//anon")
    recording.map(kernel, 2**24, "[kernel.kallsyms]_text", kernel, pid=-1, misc=IN_KERNEL)
    recording.sample(KERNEL_CONTEXT, kernel + 0x108, USER_CONTEXT, 0x10000, 0x10024)
    recording.save(folder)
    (folder / "perf-7.map").write_text("10000 40 older\n10020 10 newer\n")
    (folder / "kallsyms").write_text(f"{kernel:x} T _text\n{kernel + 0x100:x} t first\n")
    (folder / "old.folded").write_text("app;_start;main;f<int>;app+0x10 50\napp;_start;main 7\n")
    (folder / "new.folded").write_text("other;main;f<int>;app+0x20 500\nother;main 7\n")
    toy = [BUILD / "tests/tools/in_process/tiny_jit", "log", "reuse"]
    (folder / "jit").mkdir()
    record(folder / "jit", *toy, options=f"-z -k mono {DWARF}", cwd=folder / "jit")


def make_symbol_store(folder):
    records = """
        FILE 0 a.c
        INLINE_ORIGIN 0 inner
        FUNC 1000 10 0 outer
        INLINE 0 5 0 0 1000 8
        1000 10 2 0
        PUBLIC 2000 0 _start
        STACK CFI INIT 1000 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^
    """
    run("gzip", write_symbols(folder / f"store/soname/{ID}/soname.sym", records))
    dump_of_stack(folder / "app.dmp", "linux", "x86_64", BASE + 0x1004, [BASE + 0x2008])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for archive in STORED:
        run("tar", "-xf", ROOT / f"{archive}.tar.xz", "-C", folder)
    (folder / "addresses").write_text("".join(f"{at:x}\n" for at in make_binaries(folder)))
    make_recordings(folder)
    make_recordings_of_waits(folder)
    make_simpleperf_recording(folder)
    make_symbol_store(folder)
    crashes = tmp_path_factory.mktemp("crashes")
    core_of(crashes, build_threads(crashes), "write").rename(folder / "core")
    compile_program(folder, "failing_allocator.c", "gcc -O2 -shared -fPIC")
    return folder


def faults_of(command, folder, addresses=b"", result=lambda done: done.stdout):
    def attempt(number):
        preload = {"LD_PRELOAD": str(folder / "failing_allocator"), "MALLOC_PERTURB_": "165"}
        environment = os.environ | preload | {"FAIL_AT": str(number)}
        done = run(
            *command,
            cwd=folder,
            env=environment,
            input=addresses,
            text=False,
            status=None,
            timeout=60,
        )
        counts = re.search(rb"asked (\d+) held (-?\d+)\n$", done.stderr)
        return done, *(map(int, counts.groups()) if counts else (0, 0))

    whole, count, held_by_loader = attempt(0)
    expected = result(whole)
    assert whole.returncode == 0 and expected and count > 10, whole.stderr
    for number in range(1, count + 1):
        done, _, held = attempt(number)
        is_same = result(done) == expected
        is_explained = re.search(rb"out of memory|Cannot allocate memory", done.stderr)
        if done.returncode not in (0, 1):
            yield number, f"status {done.returncode}"
        elif held > held_by_loader:
            yield number, "leak"
        elif not is_explained and (done.returncode or not is_same):
            yield number, f"unexplained: {done.stderr[:200]}"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation_fails_in_turn(inputs, name):
    addresses = (inputs / "addresses").read_bytes()
    assert list(faults_of([UNSPOOL, *COMMANDS[name].split()], inputs, addresses)) == []


@pytest.mark.parametrize(
    "command", ["list_samples perf.data .", "print_profiles -j1 -b1 -n100 -r -s. perf.data"]
)
def test_while_samples_and_profiles_are_read(inputs, command):
    def without_heap(done):
        return re.sub(rb"(?m)^(profile.*)\t\d+$", rb"\1", done.stdout)

    tool, *arguments = command.split()
    assert list(faults_of([TOOLS / tool, *arguments], inputs, result=without_heap)) == []


def test_while_a_live_process_is_read(inputs, tmp_path):
    with running(build_threads(tmp_path), "wait") as process:

        def once_parked(done):
            await_states(process.pid, "S")  # No thread may be left stopped.
            return done.stdout

        command = [UNSPOOL, "stack", "-p", process.pid, "--jobs=1", "--no-lines"]
        assert list(faults_of(command, inputs, result=once_parked)) == []


def test_while_recording(inputs, tmp_path, monkeypatch, source):
    """The program is static, so its own allocations succeed."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A run that fails keeps its recording there.
    if "bpf" in source:
        monkeypatch.setenv("ONLY_PROGRAM", "1")  # libbpf and the loader make hundreds, and leak.
    text = "int main(void) { static char page[1 << 16]; page[1 << 15] = 1; }"
    run("gcc", "-static", "-xc", "-", "-o", tmp_path / "program", input=text)
    options = "-N -e page-faults:u -c 1 --no-inline -o - --format folded"

    def stack_of_main(done):
        return re.findall(rb"(?m)^(program;_start;.*;main) ", done.stdout)

    command = [UNSPOOL, "record", source, *options.split(), tmp_path / "program"]
    assert list(faults_of(command, inputs, result=stack_of_main)) == []


def test_while_listings_are_rewritten(inputs, tmp_path):
    folder = shutil.copytree(inputs / "rust-opt", tmp_path / "clif")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    annotated = {}

    def take_listings(_):
        after = {path: path.read_bytes() for path in folder.iterdir()}
        assert after.keys() == before.keys()
        for path, text in after.items():
            annotated.setdefault(path, text)
            assert text.count(b"\n") >= before[path].count(b"\n")
            path.write_bytes(before[path])
        return after

    command = [UNSPOOL, "annotate", "-e", "rust-opt.wasm", "--in-place", folder]
    assert list(faults_of(command, inputs, result=take_listings)) == []
    assert annotated != before


def test_inside_a_process(inputs, tmp_path):
    linking = f"-L{BUILD}/src -Wl,-rpath,{BUILD}/src,--no-as-needed -lunspool"
    program = compile_program(tmp_path, "names_itself.c", f"gcc -g -I{ROOT}/include {linking}")
    line = line_of(PROGRAMS / "names_itself.c", "unspool_backtrace(")
    assert run(program).stdout == f"print_frames:{line}\nregistered:7\nlogged:0\n"
    assert list(faults_of([program], inputs)) == []
