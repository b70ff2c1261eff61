"""`unspool addr2line` in GNU addr2line's place, and inline frames in recordings."""

import json
import os
import select
import subprocess

import pytest
from line_programs import IN_MAIN, build, marked, simplified
from recordings import DWARF, ROOT_FRAMES, parse, record, script, stacks_ending_in
from support import EMULATOR, UNSPOOL, compile_program, library, run, symbol_address, unspool

from symbols import answers, as_input, chains, every_address, random_addresses

pytestmark = pytest.mark.portable


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    flags = "gcc -O2 -gdwarf-4 -fno-omit-frame-pointer"
    return build(tmp_path_factory.mktemp("my programs"), flags)


@pytest.fixture(scope="module")
def busy(program):
    """An address that is two inlined calls deep."""
    addresses = every_address(program)
    found = zip(addresses, chains(program, addresses), strict=True)
    return next(address for address, chain in found if simplified([chain]) == {IN_MAIN})


@pytest.mark.parametrize(
    "options", ["", "-f", "-i", "-a", "-afi", "-fip", "-ip", "-afipsC", "-f --section=.text"]
)
def test_the_layout_is_gnus(program, busy, options):
    addresses = [0, 0xFFFFFFF, symbol_address(program, "main"), symbol_address(program, "physical")]
    arguments = [*options.split(), "-e", program, *map(hex, addresses)]
    assert unspool("addr2line", *arguments).stdout == run("addr2line", *arguments).stdout
    # GNU repeats the innermost discriminator on the other levels.
    ours, theirs = (
        run(*command, *arguments, hex(busy)).stdout
        for command in ([UNSPOOL, "addr2line"], ["addr2line"])
    )
    assert [line.split(" (disc")[0] for line in ours.split("\n")] == [
        line.split(" (disc")[0] for line in theirs.split("\n")
    ]


def test_input_as_people_save_it(program, busy):
    answer = unspool("addr2line", "-e", program, hex(busy)).stdout
    typed = f"\ufeff0X{busy:X}\r\n\r\n  {busy:x} a note\r\nmain\n,\n{busy:016x}"
    done = unspool("addr2line", "-e", program, input=typed)
    assert done.stdout == f"{answer}??:0\n{answer}??:0\n??:0\n{answer}"
    assert done.stderr.count("not a hexadecimal address") == 1


def test_each_line_of_a_pipe_is_answered_at_once(program, busy):
    command = [*EMULATOR, UNSPOOL, "addr2line", "-fe", program]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for question, start in ((f"{busy:x}\n", b"innermost\n"), (",\n", b"??\n??:0\n")):
            process.stdin.write(question.encode())
            assert select.select([process.stdout], [], [], 30)[0]
            assert process.stdout.read(4096).startswith(start)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-e missing 0", "missing: No such file"),
        ("0", "a.out: No such file"),
        ("-e program -j .none 0", "no section '.none'"),
    ],
)
def test_failures(program, arguments, cause):
    assert cause in unspool("addr2line", *arguments.split(), status=1, cwd=program.parent).stderr


def test_a_miss_says_why(program):
    found, _ = answers(
        program, [0, symbol_address(program, "_start"), symbol_address(program, "main")]
    )
    assert [answer["miss"] for answer in found] == ["not code", "no debug info", None]


@pytest.mark.threads
def test_answers_are_the_same_for_any_number_of_jobs():
    libc = library("libc.so.6")
    questions = as_input(random_addresses(libc, 5000))
    outputs = {
        unspool("addr2line", "-fiCe", libc, "--jobs", jobs, input=questions).stdout
        for jobs in (1, 2, 7)
    }
    assert len(outputs) == 1


def name_of(folder, symbol, *options):
    (folder / "f.c").write_text("void f(void) {}\n")
    run("gcc", "-c", "f.c", cwd=folder)
    run("objcopy", "--redefine-sym", f"f={symbol}", "f.o", cwd=folder)
    return unspool("addr2line", "-fCe", folder / "f.o", *options, "0", timeout=10).stdout.split(
        "\n"
    )[0]


def test_names_stay_text(tmp_path):
    symbol = 'a"\\\n\033[2J\x9bé' + os.fsdecode(b"\xff")
    assert name_of(tmp_path, os.fsdecode(b"a\x9b2J")) == "a?2J"
    assert name_of(tmp_path, symbol) == 'a"\\??[2J?é' + os.fsdecode(b"\xff")
    assert (
        json.loads(name_of(tmp_path, symbol, "--json"))["frames"][0]["function"]
        == symbol[:-1] + "\ufffd"
    )


def test_a_path_from_windows_loses_its_folders(tmp_path):
    source = '#line 7 "C:\\\\src\\\\a.c"\nint main(void) {}'
    run("gcc", "-g", "-xc", "-", "-o", tmp_path / "a", input=source)
    address = f"{symbol_address(tmp_path / 'a', 'main'):x}"
    assert unspool("addr2line", "-se", tmp_path / "a", address).stdout == "a.c:7\n"


def test_demangling_is_bounded(tmp_path):
    def doubled(depth):
        """f(P<P<...>, P<...>>), where each level refers back to the one inside it."""
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        ids = [*digits, *(f"1{digit}" for digit in digits)]
        return (
            "_Z1f1PI"
            + "S_I" * depth
            + "iiE"
            + "".join(f"S{ids[level]}_E" for level in range(depth))
        )

    assert name_of(tmp_path, doubled(1)) == "f(P<P<int, int>, P<int, int> >)"
    for symbol in (
        doubled(60),
        "_Z1f" + "P" * 5000 + "i",
        "_RINvC1a1f" + "R" * 5000 + "hE",
        "_Zbroken",
    ):
        assert name_of(tmp_path, symbol) == symbol
    assert name_of(tmp_path, "_RNvCs1234_5crate4main") == "crate::main"


@pytest.fixture(scope="module")
def recording(program):
    return record(program.parent, program)


def test_script_and_export_show_inline_frames(recording, program):
    samples = parse(script(recording).stdout)
    assert stacks_ending_in(samples, "innermost") == [
        ["innermost", "middle", "physical", *ROOT_FRAMES]
    ]
    frames = next(sample.frames for sample in samples if sample.frames[0].name == "innermost")
    assert [frame.module for frame in frames[:3]] == ["inlined", "inlined", str(program)]
    assert len({frame.address for frame in frames[:3]}) == 1
    assert (
        ";main;physical;middle;innermost " in unspool("export", "-i", recording, "-o", "-").stdout
    )
    assert "middle" not in unspool("export", "-i", recording, "-o", "-", "--no-inline").stdout


def test_source_lines(recording):
    text = script(recording, "-F", "ip,sym,srcline").stdout
    lines = (
        next(block for block in text.split("\n\n") if "innermost" in block).strip("\n").split("\n")
    )
    places = [f"  {file}:{line}" for _, file, line in (*IN_MAIN, (None, *marked("main.c", "MAIN")))]
    assert lines[1:8:2] == [f"{places[0]} (inlined)", f"{places[1]} (inlined)", *places[2:]]


def test_inline_frames_for_frame_pointers_on_request(tmp_path, program):
    path = record(tmp_path, program, options="-g")
    assert "(inlined)" not in script(path).stdout
    [stack] = stacks_ending_in(parse(script(path, "--inline").stdout), "innermost")
    assert stack[:3] == ["innermost", "middle", "physical"]


@pytest.mark.skipif(bool(EMULATOR), reason="perf cannot start an emulated program")
def test_perf_can_use_it(tmp_path, program):
    (tmp_path / "addr2line").write_text(
        f'#!/bin/sh\ntouch "$0.used"\nexec "{tmp_path}/link/addr2line" "$@"\n'
    )
    (tmp_path / "addr2line").chmod(0o755)
    (tmp_path / "link").mkdir()
    (tmp_path / "link/addr2line").symlink_to(UNSPOOL)
    path = record(tmp_path, program, options=DWARF)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    # perf puts its own folder first on the path, if it was run by a name that shows it.
    text = run("env", "perf", "script", "--inline", "-i", path, env=environment).stdout
    assert (tmp_path / "addr2line.used").exists()
    assert stacks_ending_in(parse(text), "innermost") == [
        ["innermost", "middle", "physical", *ROOT_FRAMES]
    ]


def test_a_binary_that_shrinks_while_it_is_read(tmp_path, monkeypatch):
    if EMULATOR and "qemu-arm" in EMULATOR[0]:
        # It gives SIGBUS the low 32 bits of the host's address, so these must be the guest's.
        monkeypatch.setenv("QEMU_GUEST_BASE", hex(1 << 40))
    program = compile_program(tmp_path, "subject.c", "gcc -O2 -g -static")
    leaf, main = (f"{symbol_address(program, name):x}\n" for name in ("leaf", "main"))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*EMULATOR, UNSPOOL, "addr2line", "-fe", program], text=True, **pipes
    ) as process:
        print(leaf, end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == "leaf\n" and "subject.c:" in process.stdout.readline()
        os.truncate(program, 5000)
        output, messages = process.communicate("401000\n" + main + leaf, timeout=60)
    assert process.returncode == 0 and len(output.splitlines()) == 6
    assert f"warning: {program}: the file shrank" in messages
