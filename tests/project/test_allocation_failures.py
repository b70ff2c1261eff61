"""Each allocation of a command fails in turn: the output is unchanged, or a message says why.

An allocation is known by its site, which stands for its call stack: see failing_allocator.c. A site
that several commands share fails only in the first of them.
"""

import os
import re
import shutil
import signal
import struct
from contextlib import ExitStack
from functools import cache

import pytest
import simpleperf_data
from emulation import MACOS_ARM64, WINDOWS_X86, build_program
from go_runtime import build_goroutines
from java import java_command
from mach_o import code_of
from pdb_files import DEBUG, read_streams, store_key, text_range
from perf_data import IN_KERNEL, KERNEL_CONTEXT, RAW, SAMPLE_ID_ALL, USER_CONTEXT, Recording, words
from profiles import TOOLS
from pythons import python
from recordings import DWARF, need_source, record
from support import BUILD, PROGRAMS, ROOT, UNSPOOL, compile_program, line_of, run
from symbol_files import BASE, ID, dump_of_stack, write_symbols

from threads import await_states, build_threads, core_of, running

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unsanitized(reason="a sanitizer's allocator would take the place of ours"),
]

COMMANDS = {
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
    "pdb-store": "addr2line -fe alone/program.exe --debug-dir pdbs --jobs=1",
    "other-dsym": "addr2line -fe alone/program --debug-dir dsyms --jobs=1",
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
    "source-map": "addr2line -fipe optimised.wasm 0x800 0x1000",
    "wall": "export -i bpf.data --kallsyms kallsyms --jobs=1 -o - --format html --state blocked",
    "heap-report": "report -i heap.data --symfs . --jobs=1 --no-inline --event live-bytes",
    "report-json": "report -i intervals --jobs=1 --json",
    "diff-picture": "diff old.folded new.folded -o - --format svg",
    "resources": "export -i intervals --jobs=1 -o - --format otlp",
    "script": "script -i perf.data --symfs . --jobs=2 -F +srcline --header --show-mmap-events",
}
STORED = ["wall", "arm", "wasm", "breakpad", "heap", "notes", "intervals", "source-maps"]
# The last two are how the dynamic loader and pthread_create() say it.
LACK_OF_MEMORY = (
    rb"out of memory|Cannot allocate memory"
    rb"|cannot create shared object descriptor|thread: Resource temporarily unavailable"
)
# Live commands take longer. They share most code with those above, but not their outer frames.
LIVE_DEPTH = 7
QUICKLY = "--no-inline --jobs=1 --kallsyms kallsyms"
FOLDED = f"{QUICKLY} -N -o - --format folded"
PAGE_FAULTS = "-e page-faults:u -c 1"
MAIN = rb"(?m)^(\w+;_start;.*;main) "
# Each with what must be the same in its output. When a wait is sampled is up to the scheduler.
LIVE_COMMANDS = {
    "stack": ("stack -p {c} --jobs=1 --no-lines", rb"(?s).+"),
    "python-stack": ("stack -p {python} --jobs=1 --no-lines", rb"(?s).+"),
    "java-stack": ("stack -p {java} --jobs=1 --no-lines", rb"Parked\.\w+"),
    "goroutines": ("stack -p {go} --jobs=1 --no-lines", rb"\bmain\.\w+"),
    "perf": (f"record --source=perf {PAGE_FAULTS} {FOLDED} ./touch", MAIN),
    "bpf": (f"record --source=bpf {PAGE_FAULTS} {FOLDED} ./touch", MAIN),
    "alloc": (f"record --alloc --alloc-interval=1 {FOLDED} ./allocate", MAIN),
    "top": (f"top --source=perf {PAGE_FAULTS} {QUICKLY} -d 600 --limit 0 ./touch", rb"\bmain\b"),
    "polled-waits": (f"record --source=perf --wall {FOLDED} -p {{python}} true", rb"^"),
    "bpf-waits": (f"record --source=bpf --wall {FOLDED} -p {{python}} true", rb"^"),
    "agent": ("agent --source=perf --wall -p {python} --dir agent", rb"^"),
}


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


def put_debug_files_apart(folder):
    """A store whose key is in lower case, and a dSYM that is not named after its binary."""
    (folder / "alone").mkdir()
    shutil.copy(folder / "windows/program.exe", folder / "alone")
    shutil.copy(folder / "macos/program", folder / "alone")
    pdb = folder / "windows/classes.pdb"
    build = folder / "pdbs" / pdb.name / store_key(read_streams(pdb)).lower()
    build.mkdir(parents=True)
    shutil.copy(pdb, build)
    shutil.copytree(folder / "macos/program.dSYM", folder / "dsyms/other.dSYM")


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
    for archive in [*(f"tests/stored/{name}" for name in STORED), "examples/demo/recording"]:
        run("tar", "-xf", ROOT / f"{archive}.tar.xz", "-C", folder)
    (folder / "addresses").write_text("".join(f"{at:x}\n" for at in make_binaries(folder)))
    put_debug_files_apart(folder)
    make_recordings(folder)
    make_recordings_of_waits(folder)
    make_simpleperf_recording(folder)
    make_symbol_store(folder)
    crashes = tmp_path_factory.mktemp("crashes")
    core_of(crashes, build_threads(crashes), "write").rename(folder / "core")
    compile_program(folder, "failing_allocator.c", "gcc -O2 -shared -fPIC -static-libgcc")
    for name, flag, body in [
        ("touch", "-static", "static char page[1 << 16]; page[1 << 15] = 1;"),
        ("allocate", "-pie", "void *volatile block = __builtin_malloc(1);"),
    ]:
        run("gcc", flag, "-xc", "-", "-o", folder / name, input=f"int main(void) {{ {body} }}")
    return folder


def stop_at_once():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    signal.raise_signal(signal.SIGTERM)


def attempt(command, folder, depth, site=""):
    """Gives how the command ended, the blocks that it never freed, and with no `site` all sites."""
    settings = {"LD_PRELOAD": str(folder / "failing_allocator"), "FAIL_AT": site}
    settings["SITE_DEPTH"] = str(depth)
    settings["TMPDIR"] = str(folder)  # A `record` that fails keeps its recording there.
    if "--source=bpf" in command:
        settings["ONLY_PROGRAM"] = "1"  # libbpf and the loader make hundreds, and leak.
    done = run(
        *command,
        cwd=folder,
        env=os.environ | settings,
        input=(folder / "addresses").read_bytes(),
        preexec_fn=stop_at_once if "agent" in command else None,
        text=False,
        status=None,
    )
    report = re.search(rb"sites([ \w]*) held (-?\d+)\n$", done.stderr)
    return (done, int(report[2]), set(report[1].decode().split())) if report else (done, 0, set())


@cache
def sites_of(words, folder, depth):
    return attempt([UNSPOOL, *words.split()], folder, depth)[2]


def faults_of(command, folder, result=lambda done: done.stdout, after=(), depth=0):
    """It leaves out the sites of the commands `after`, which are arguments for unspool."""
    whole, held_by_loader, sites = attempt(command, folder, depth)
    expected = result(whole)
    assert whole.returncode == 0 and expected and len(sites) > 10, whole.stderr
    has_complained = False
    for site in sorted(sites.difference(*(sites_of(other, folder, depth) for other in after))):
        done, held, _ = attempt(command, folder, depth, site)
        is_same = result(done) == expected
        is_explained = re.search(LACK_OF_MEMORY, done.stderr)
        has_complained |= bool(is_explained)
        if done.returncode not in (0, 1):
            yield site, f"status {done.returncode}"
        elif held > held_by_loader:
            yield site, f"leak: {done.stderr[:200]}"
        elif not is_explained and (done.returncode or not is_same):
            yield site, f"unexplained: {done.stderr[:200]}"
    assert has_complained, "no allocation was seen to fail"


def before(name, commands):
    return list(commands.values())[: list(commands).index(name)]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation_fails_in_turn(inputs, name):
    command = [UNSPOOL, *COMMANDS[name].split()]
    assert list(faults_of(command, inputs, after=before(name, COMMANDS))) == []


@pytest.mark.parametrize(
    "command", ["list_samples perf.data .", "print_profiles -j1 -b1 -n100 -r -s. perf.data"]
)
def test_while_samples_and_profiles_are_read(inputs, command):
    def without_heap(done):
        return re.sub(rb"(?m)^(profile.*)\t\d+$", rb"\1", done.stdout)

    tool, *arguments = command.split()
    assert list(faults_of([TOOLS / tool, *arguments], inputs, result=without_heap)) == []


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    """The pid of a waiting program in each language."""
    folder = tmp_path_factory.mktemp("parked")
    commands = {
        "c": [build_threads(folder), "wait"],
        "python": [python(), "-S", "-c", "input('ready\\n')"],
        "java": java_command(17, "Parked", flags=["-Xbatch", "-XX:+PerfDisableSharedMem"]),
        "go": [build_goroutines(folder, "-ldflags=-s -w"), "0"],
    }
    with ExitStack() as programs:
        yield {
            name: programs.enter_context(running(*c, states="S")).pid
            for name, c in commands.items()
        }


@pytest.mark.parametrize("name", LIVE_COMMANDS)
def test_while_live_programs_are_read(inputs, parked, name):
    words, pattern = LIVE_COMMANDS[name]
    if not words.startswith("stack"):
        need_source("bpf" if "bpf" in words else "perf")

    def once_parked(done):
        for language in ("c", "python"):
            await_states(parked[language], "S")  # No thread may be left stopped.
        return set(re.findall(pattern, done.stdout))

    earlier = [other.format(**parked) for other, _ in before(name, LIVE_COMMANDS)]
    command = [UNSPOOL, *words.format(**parked).split()]
    faults = faults_of(command, inputs, once_parked, [*COMMANDS.values(), *earlier], LIVE_DEPTH)
    assert list(faults) == []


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
