"""Input past a limit of docs/limits.md is refused in words, under a cap on memory."""

import lzma
import resource
import struct
import subprocess
import zlib

import perf_data
import pytest
from interval_files import SECOND, Sample, interval, numbers, table
from perf_data import KERNEL_CONTEXT, Recording, pack
from stack_copies import CopyRecording
from stored_data import NAMES, DeepRecording, entry, note
from support import run, symbol_address, unspool
from wasm_binary import COMPONENT_HEADER, MODULE_HEADER, component, number

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unsanitized(reason="a sanitizer needs far more address space"),
]


def capped(*arguments, most=1 << 30, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (most, most))

    return unspool(*arguments, preexec_fn=cap, **options)


def sparse(path, size):
    with path.open("ab") as file:
        file.truncate(size)
    return path


def with_section(folder, program, name, contents):
    (folder / "contents").write_bytes(contents)
    run(
        "objcopy",
        "-R",
        ".debug_*",
        "--add-section",
        f"{name}=contents",
        program,
        "changed",
        cwd=folder,
    )
    return folder / "changed"


@pytest.mark.parametrize("size", [2 << 30, 1 << 60])
def test_a_section_that_unpacks_too_far(tmp_path, subject, size):
    packed = struct.pack(">4sQ", b"ZLIB", size) + zlib.compress(bytes(1 << 20))
    program = with_section(tmp_path, subject, ".zdebug_info", packed)
    done = capped("addr2line", "-fe", program, hex(symbol_address(subject, "leaf")))
    assert done.stdout.startswith("leaf\n")
    assert f"{program}: cannot read .debug_info: it is past the limit" in done.stderr


def test_mini_debug_info_that_unpacks_too_far(tmp_path, subject):
    packed = lzma.compress(bytes(64 << 20), preset=0)
    program = with_section(tmp_path, subject, ".gnu_debugdata", packed)
    done = capped("addr2line", "-fe", program, hex(symbol_address(subject, "leaf")))
    assert done.stdout.startswith("leaf\n")
    assert "cannot read .gnu_debugdata: it is past the limit" in done.stderr


def test_a_recording_that_unpacks_to_more_than_the_memory(tmp_path):
    """With no ends of rounds, all of it would wait to be put in order."""
    recording = Recording()
    recording.sample(*[0x1000] * 4000)
    frame = run("zstd", "-c", input=recording.records.pop() * 400, text=False).stdout
    recording.records = [pack(perf_data.COMPRESSED, frame)] * 100
    done = capped("export", "-i", recording.save(tmp_path), "-o", "-", "--max-stack=1", "--jobs=2")
    assert "40000 samples" in done.stderr


def test_pieces_of_stack_that_lie_far_apart(tmp_path):
    """Each would keep the half megabyte around it in memory, until its sample came."""
    recording = CopyRecording()
    recording.piece(0x1000, bytes(8))
    ignored = pack(200, bytes(65000))
    frame = run("zstd", "-c", input=(recording.records.pop() + ignored * 8) * 30, text=False).stdout
    recording.records = [pack(perf_data.COMPRESSED, frame)] * 80
    recording.copy(None, in_kernel=True)
    done = capped("export", "-i", recording.save(tmp_path), "-o", "-", "--jobs=1")
    assert "1 sample" in done.stderr


def test_stored_names_that_each_of_many_programs_would_copy(tmp_path):
    log, code, is_exec, far_future = 3, 4, 1 << 13, 2**40
    entries = entry(log, 7, 0, "/tmp/perf-7.map") + entry(code, far_future, 0, 1, "") * 4000
    recording = Recording()
    recording.records += [note(NAMES, entries)] * 8
    for _ in range(1000):
        recording.name("again", misc=is_exec)
        recording.map(0x10000, 0x1000, "//anon")
        recording.sample(0x10000)
    done = capped("export", "-i", recording.save(tmp_path), "-o", "-", "--jobs=1")
    assert done.stderr.count("later ones get no stored names") == 1
    assert "1000 samples" in done.stderr


def long_and_deep(folder, depth):
    """The options that read a small file, whose one stack has 30 KB of names for each frame."""
    recording = DeepRecording(folder)
    recording.recursion(depth)
    names = folder / "perf-7.map"
    names.write_text(names.read_text().replace("even", "e" * 60_000))
    return ["-i", recording.save(folder), "--symfs", folder, "--jobs=1"]


def test_a_stack_that_is_too_large_to_hold_as_text(tmp_path):
    recorded, stored = long_and_deep(tmp_path, 10_000), tmp_path / "deep.interval"
    capped("export", *recorded, "-o", stored)
    assert "e" * 60_000 in capped("report", "-i", stored, "--json").stdout
    for command in (
        ["export", *recorded, "-o", "-"],
        ["export", "-i", stored, "-o", "-"],
        ["script", "-i", stored],
    ):
        assert "1 sample" in capped(*command, most=1 << 29, stdout=subprocess.DEVNULL).stderr


def test_a_stack_with_too_much_text_for_script(tmp_path):
    done = capped("script", *long_and_deep(tmp_path, 1_000_000), most=4 << 30, status=1)
    assert "its deepest stacks take over 1024 MB of text" in done.stderr


def chain_interval(name, depth, levels):
    """One stack, each of whose frames has `levels` inlined functions."""
    header = interval(SECOND, SECOND, [Sample(SECOND, name)])[:48]
    body = numbers(SECOND, 0, 0, 1) + name.encode() + b"\0"
    tables = [[], [(2, 0, 0, 0)], [(0,) * 8], [(0, levels, *[0, 0] * levels)]]
    body += b"".join(map(table, tables)) + numbers(depth, 0, 0) + numbers(4, 0) * (depth - 1)
    body += table([(0, 2 * (depth - 1), 0, 8, 1)])
    packed = run("zstd", "-c", "-1", input=body, text=False).stdout
    sizes = struct.pack("<2Q", len(body), len(packed))
    return header[:12] + b"\1" + header[13:32] + sizes + b"cpu-clock" + packed


def test_tiny_intervals_that_add_up_to_too_large_a_tree(tmp_path):
    path = tmp_path / "many.interval"
    path.write_bytes(chain_interval("small", 2, 2))
    assert capped("export", "-i", path, "-o", "-").stdout == "small;small;small;small 1\n"
    path.write_bytes(b"".join(chain_interval(name, 70_000, 256) for name in "abcdefghij"))
    done = capped("report", "-i", path, most=3 << 29, status=1)
    assert "many.interval: its call tree has over 33554432 nodes" in done.stderr


def test_a_perf_map_or_kallsyms_that_is_too_large(tmp_path):
    recording = Recording()
    recording.map(0x10000, 0x1000, "//anon")
    recording.map(2**64 - 2**31, 2**24, "[kernel.kallsyms]_text", pid=-1, misc=perf_data.IN_KERNEL)
    recording.sample(KERNEL_CONTEXT, 2**64 - 2**31 + 8, perf_data.USER_CONTEXT, 0x10000)
    sparse(tmp_path / "perf-7.map", 5 << 30)
    table = sparse(tmp_path / "kallsyms", 5 << 30)
    done = capped(
        "script", "-i", recording.save(tmp_path), "--symfs", tmp_path, "--kallsyms", table
    )
    assert "perf-7.map: larger than" in done.stderr and "kallsyms: larger than" in done.stderr
    assert done.stdout.count("[unknown]") == 2


def test_a_line_with_no_end(subject):
    with open("/dev/zero") as endless:
        done = capped("addr2line", "-e", subject, stdin=endless, status=1)
    assert "standard input: a line is" in done.stderr


def test_components_too_deep_or_too_many(tmp_path):
    heads, size = [], len(MODULE_HEADER)
    for _ in range(200_000):
        heads.append(COMPONENT_HEADER + b"\4" + number(size))
        size += len(heads[-1])
    (tmp_path / "deep").write_bytes(b"".join(reversed(heads)) + COMPONENT_HEADER)
    (tmp_path / "many").write_bytes(component(*[MODULE_HEADER] * 200_000))
    assert "deep: " in capped("addr2line", "-e", tmp_path / "deep", "0", status=1).stderr
    assert "many: " in capped("addr2line", "-e", tmp_path / "many", "0", status=1).stderr


def test_inline_frames_that_nest_too_deep(tmp_path):
    """A function, and in it 100,000 levels of inlined calls that each cover all of it."""
    (tmp_path / "deep.s").write_text("""
        .globl main; main: ret; end:
        .section .debug_abbrev
        .byte 1, 0x11, 1, 0x11, 1, 0x12, 1, 0, 0
        .byte 2, 0x2e, 1, 0x11, 1, 0x12, 1, 3, 8, 0, 0
        .byte 3, 0x1d, 1, 0x11, 1, 0x12, 1, 3, 8, 0, 0, 0
        .section .debug_info
        .long 2f - 1f; 1: .short 4; .long 0; .byte 8
        .byte 1; .quad main, end
        .byte 2; .quad main, end; .asciz "main"
        .rept 100000; .byte 3; .quad main, end; .asciz "inner"; .endr; 2:
    """)
    run("gcc", "-z", "noexecstack", "deep.s", "-o", "deep", cwd=tmp_path)
    program = tmp_path / "deep"
    done = capped("addr2line", "-fie", program, hex(symbol_address(program, "main")))
    assert done.stdout == "inner\n??:?\n" * 255 + "main\n??:?\n"
    assert "has damaged" in done.stderr
