"""simpleperf's recordings, which name their frames with no file of the device at hand."""

import gzip
import random
import re
import struct

import pytest
import simpleperf_data as sp
from perf_data import words
from recordings import folded, parse, script
from simpleperf_data import DEX, ELF, FILES, FILES_2, JIT_METHOD, KERNEL, READ, File, Recording
from support import compile_program, run, symbol_address, unspool

TEXT, MODULE, UNLISTED_MODULE = 0xFFFFFFC008000000, 0xFFFFFFC001000000, 0xFFFFFFC002000000
APK = "/data/app/org.example/base.apk"
JIT_CACHE = "/data/local/tmp/perf.data_jit_app_cache"
CODE = READ | sp.EXECUTE
LIBC = File("/apex/lib64/libc.so", ELF, [(0x51000, 0x40, "__start_thread")], 0x50A00, 0x4FA00)
GAME = File(f"{APK}!/lib/libgame.so", ELF, [(0x2100, 8, "_ZN4game4tickEv")], 0x2000, 0x1000)
OAT = File("/system/boot.oat", ELF, [(0x9040, 0x20, "java.lang.Thread.run")], 0x9000, 0x9000)
ODEX = File("/data/base.odex", ELF, [(0x3000, 0x20, "Main.compiled")], 0x3000, 0x3000)
VDEX = File("/data/base.vdex", DEX, [(0x500, 0x10, "A.before"), (0x510, 6, "A.first")])
JAR = File("/system/framework.jar", DEX, [(0x8200, 0x30, "android.os.Looper.loop")])
# Each file, where it is mapped, from which offset, and how.
APP = [
    (LIBC, 0x7000_0000, 0x4F000, CODE),
    (GAME, 0x7100_0000, 0x1000, CODE),
    (OAT, 0x7200_0000, 0x9000, CODE),
    (ODEX, 0x7300_0000, 0x3000, CODE),
    (VDEX, 0x7400_0000, 0, READ),
    (JAR, 0x7500_0000, 0x8000, READ),
    (File(f"{APK}!/classes2.dex", DEX, [(0x70, 0x30, "B.extracted")]), 0x7600_0000, 0, READ),
    (File("/system/unread.vdex", ELF, []), 0x7700_0000, 0, READ),
]
KERNEL_SYMBOLS = [(TEXT + 0x100, 0x40, "el0_svc"), (UNLISTED_MODULE, 0x40, "wlan_poll [wlan]")]
KERNEL_FILES = [
    File("[kernel.kallsyms]", KERNEL, KERNEL_SYMBOLS),
    File("/vendor/lib/modules/gpu.ko", sp.KERNEL_MODULE, [(0x40, 0x20, "gpu_ioctl")], 0x40, 0x1040),
]
GENERATED = [
    File(f"{JIT_CACHE}:0-900", ELF, [(0x6000_0100, 64, "Hot.one"), (0x6000_0200, 64, "Hot.two")]),
    File(f"{JIT_CACHE}:900-1500", ELF, [(0x6000_0100, 64, "Hot.later")]),
    File("perf-7.map", sp.PERF_MAP, [(0x6800_0010, 0x10, "script:update")]),
]
APP_STACKS = {
    "app;__start_thread;java.lang.Thread.run;android.os.Looper.loop;A.first;"
    "B.extracted;Main.compiled;game::tick;el0_svc;gpu_ioctl;wlan_poll": 1,
    "app;[unread.vdex];[base.vdex];Hot.two;Hot.one": 1,
    "app;script:update;Hot.later": 1,
}


def app_recording(feature):
    made = Recording()
    made.list_files(feature, [*(row[0] for row in APP), *KERNEL_FILES, *GENERATED])
    made.map_kernel(TEXT, 0x100_0000, "[kernel.kallsyms]_stext")
    made.map_kernel(MODULE, 0x4000, "/vendor/lib/modules/gpu.ko")
    made.map_kernel(UNLISTED_MODULE, 0x4000, "[wlan]")
    for file, start, offset, protection in APP:
        made.map(start, 0x10000, file.path, offset, protection)
    made.map(0x6000_0000, 0x10000, "/memfd:jit-cache")
    made.map(0x6800_0000, 0x1000, "//anon")
    # Callers' addresses lie in their calls, so A.first's is its very first byte.
    user = 0x7100_0104, 0x7300_001C, 0x7600_0080, 0x7400_0510, 0x7500_0210, 0x7200_0040, 0x7000_1010
    made.sample(*user, kernel=[UNLISTED_MODULE + 8, MODULE + 0x1044, TEXT + 0x100])
    for start in (0x6000_0100, 0x6000_0200):
        made.map(start, 0x40, f"{JIT_CACHE}:0-900", 0, JIT_METHOD)
    made.sample(0x6000_0108, 0x6000_0208, 0x7400_0516, 0x7700_0100)
    made.map(0x6000_0100, 0x40, f"{JIT_CACHE}:900-1500", 900, JIT_METHOD)
    made.sample(0x6000_0108, 0x6800_0014)
    return made


def export(path, name, *options):
    unspool("export", "-i", path, "-o", path.parent / name, *options)
    return path.parent / name


def functions(path, *options):
    samples = parse(script(path, *options).stdout)
    return [[frame.name for frame in sample.frames] for sample in samples]


@pytest.mark.portable
@pytest.mark.parametrize("feature", [FILES, FILES_2])
def test_every_kind_of_code_is_named_from_the_recordings_own_tables(tmp_path, feature):
    path = app_recording(feature).save(tmp_path)
    assert folded(path) == APP_STACKS
    done = script(path)
    assert done.stderr == "unspool: 3 samples\n"
    assert f"\t        71000104 game::tick+0x4 ({APK}!/lib/libgame.so)\n" in done.stdout
    assert "\t        74000510 A.first+0x0 (/data/base.vdex)\n" in done.stdout


@pytest.mark.portable
@pytest.mark.threads
def test_the_names_survive_export_to_every_format(tmp_path):
    path = app_recording(FILES_2).save(tmp_path)
    stored = export(path, "stored.data")
    assert script(export(stored, "again.data")).stdout == script(path).stdout
    assert folded(stored) == APP_STACKS
    assert run("perf", "script", "-i", stored, "-F", "comm").stdout.split() == ["app"] * 3

    contents = [
        gzip.decompress(export(stored, "out.pb.gz").read_bytes()),
        export(stored, "out.json").read_bytes(),
        export(stored, "out.html").read_bytes(),
    ]
    for name in {name for stack in APP_STACKS for name in stack.split(";")}:
        assert all(name.encode() in content for content in contents), name


def test_the_oldest_tables_give_no_offset_of_the_code(tmp_path):
    made = Recording()
    del made.features[sp.META_INFO]
    symbols = [(0x9000, 0x10, "never_returns"), (0x9010, 0x10, "leaf")]
    made.list_files(FILES, [File("/system/lib/libold.so", ELF, symbols, 0x9000, None)])
    made.map(0x4000_0000, 0x1000, "/system/lib/libold.so", 0x2000)
    made.sample(0x4000_0010, 0x4000_0010)  # These versions keep a caller's return address.
    assert functions(made.save(tmp_path)) == [["leaf", "never_returns"]]


def test_compiled_code_in_the_dalvik_cache_is_not_taken_for_bytecode(tmp_path):
    path, made = "/data/dalvik-cache/arm64/system@app@Clock.apk@classes.dex", Recording()
    made.list_files(FILES_2, [File(path, ELF, [(0x6010, 8, "Clock.tick")], 0x6000, 0x5000)])
    made.map(0x4000_0000, 0x5000, path, 0, READ)
    made.map(0x4000_6000, 0x1000, path, 0x5000)
    made.sample(0x4000_6010)
    assert functions(made.save(tmp_path)) == [["Clock.tick"]]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simpleperf")
    flags = f"gcc -O1 -g -Wl,--build-id=0x{'ab' * 16}"
    return compile_program(folder, "steady.c", flags)


def recording_of(program, symbols):
    made = Recording()
    made.features[sp.ARCH] = sp.counted(sp.aligned(b"x86_64\0"))
    made.list_files(FILES_2, [File("/data/steady", ELF, symbols)])
    made.map(0x5000_0000, 0x10000, "/data/steady")
    made.sample(*(0x5000_0000 + symbol_address(program, name) for name in ("spin", "main")))
    return made


def test_a_binary_adds_its_lines_and_the_names_that_the_device_lacked(tmp_path, program):
    made = recording_of(program, [(symbol_address(program, "main"), 8, "main")])
    made.give_build_id("/data/steady", b"\xab" * 16)
    path = made.save(tmp_path)
    assert functions(path) == [["[unknown]", "main"]]
    assert "/data/steady" in script(path).stderr
    text = script(path, "--symfs", program.parent, "-F", "ip,sym,srcline").stdout
    assert re.findall(r"(\w+)\n +steady.c:\d+", text) == ["spin", "main"]


def test_the_tables_add_the_names_that_a_stripped_binary_lacks(tmp_path, program):
    run("strip", program, "-o", tmp_path / "steady")
    made = recording_of(program, [(symbol_address(program, n), 8, n) for n in ("spin", "main")])
    made.give_build_id("/data/steady", b"\xab" * 16)
    assert functions(made.save(tmp_path), "--symfs", tmp_path) == [["spin", "main"]]


def test_the_tables_overrule_a_binary_that_no_build_id_vouches_for(tmp_path, program):
    symbols = [(symbol_address(program, name) - 4, 8, f"not_{name}") for name in ("spin", "main")]
    path = recording_of(program, symbols).save(tmp_path)
    assert functions(path, "--symfs", program.parent) == [["not_spin", "not_main"]]


@pytest.mark.portable
@pytest.mark.parametrize("filler", [0, 5000])
def test_a_record_of_kallsyms_whole_or_split(tmp_path, filler):
    lines = [f"{TEXT + 0x1000 + 4 * n:x} t filler_{n}" for n in range(filler)]
    lines += [f"{TEXT:x} T _stext", f"{TEXT + 0x100:x} T schedule", f"{TEXT + 0x10000:x} T _etext"]
    lines += [f"{MODULE + at:x} t {name}\t[gpu]" for at, name in ((0, "gpu_ioctl"), (0x40, "last"))]
    text = "\n".join([*lines, ""]).encode()
    made = Recording()
    made.add_own(sp.KALLSYMS, struct.pack("<I", len(text)) + text + bytes(-len(text) % 8))
    made.map_kernel(TEXT, 0x100_0000, "[kernel.kallsyms]")
    made.map_kernel(MODULE, 0x4000, "[gpu]")
    made.sample(kernel=[MODULE + 4, TEXT + 0x110, TEXT + 0x20000, MODULE + 0x10_0000])
    path = made.save(tmp_path)
    for each in (path, export(path, "stored.data")):
        assert functions(each) == [["gpu_ioctl", "schedule", "[unknown]", "[unknown]"]]


def test_kallsyms_of_another_boot_is_moved_to_the_recorded_kernel(tmp_path):
    made = Recording()
    made.map_kernel(TEXT + 0x200, 0x100_0000, "[kernel.kallsyms]_stext")
    made.sample(kernel=[TEXT + 0x310])
    table = {0: "_stext", 0x100: "right", 0x300: "wrong", 0x1000: "_etext"}
    (tmp_path / "kallsyms").write_text("".join(f"{TEXT + at:x} T {n}\n" for at, n in table.items()))
    assert functions(made.save(tmp_path), "--kallsyms", tmp_path / "kallsyms") == [["right"]]


def tracing_data(filler):
    def long_counted(data):
        return words(len(data)) + data

    event = (
        b"name: tick\nID: 33\nformat:\n"
        b"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
        b"\tfield:int count;\toffset:8;\tsize:4;\tsigned:1;\n\n"
        b'print fmt: "count=%d", REC->count\n'
    )
    data = b"\x17\x08\x44tracing0.5\0\0\x08" + struct.pack("<I", 4096)
    data += b"header_page\0" + long_counted(b"") + b"header_event\0" + long_counted(b" " * filler)
    data += struct.pack("<II", 0, 1) + b"clock\0" + struct.pack("<I", 1) + long_counted(event)
    return data + bytes(8)


@pytest.mark.parametrize(
    ("kind", "filler"),
    [(sp.TRACING_DATA, 0), (sp.OWN_TRACING_DATA, 0), (sp.OWN_TRACING_DATA, 200_000)],
)
def test_tracing_data_lies_inside_its_record(tmp_path, kind, filler):
    made = Recording((2, 33), sp.RAW, event_type_info="cpu-clock,1,0\nclock:tick,2,33")
    made.list_files(FILES_2, KERNEL_FILES)
    data = tracing_data(filler)
    made.add_own(kind, struct.pack("<I", len(data)) + sp.aligned(data))
    for count in (5, 6):
        made.sample(0x1000, payload=struct.pack("<QI", 33, count))
    path = made.save(tmp_path)
    for each in (path, export(path, "stored.data")):
        done = script(each, "-F", "event,trace")
        assert done.stdout.split() == ["clock:tick:", "count=5", "clock:tick:", "count=6"]
        assert done.stderr == "unspool: 2 samples\n"


def test_records_for_debugging_simpleperf_are_passed_over(tmp_path):
    made = app_recording(FILES_2)
    records, made.records = made.records, []
    for record in records:
        for kind in (sp.DSO, sp.SYMBOL, sp.CALL_CHAIN, sp.DEBUG):
            made.add_own(kind, bytes(40))
        made.add_own(sp.UNWINDING_RESULT, bytes(70_000))
        made.records.append(record)
    assert folded(made.save(tmp_path)) == APP_STACKS


def test_samples_that_simpleperf_itself_dropped_are_counted(tmp_path):
    counts = "sample_record_count=1,kernelspace_lost_records=0,userspace_lost_samples=3"
    made = Recording(record_stat=counts)
    made.sample(0x1000)
    path = made.save(tmp_path)
    for each in (path, export(path, "stored.data")):
        assert "1 sample, 3 lost (75.0%)" in script(each).stderr


@pytest.mark.parametrize("feature", [FILES, FILES_2])
def test_a_damaged_table_is_reported_and_costs_no_sample(tmp_path, feature):
    made, chance = app_recording(feature), random.Random(1)
    whole = made.features[feature]
    made.features[feature] = whole[:-3]
    done = script(made.save(tmp_path))
    assert "some of its symbol tables are damaged" in done.stderr
    assert "game::tick" in done.stdout and "script:update" not in done.stdout
    for _ in range(25):
        damaged = bytearray(whole)
        for at in chance.sample(range(len(whole)), 4):
            damaged[at] = chance.randrange(256)
        made.features[feature] = bytes(damaged)
        assert script(export(made.save(tmp_path), "stored.data")).stdout.count("\n\n") == 3
