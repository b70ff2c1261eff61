"""Text input as other systems and editors save it."""

import gzip
import lzma
import select
import subprocess

import pytest
from perf_data import IN_KERNEL, KERNEL_CONTEXT, Recording
from support import EMULATOR, UNSPOOL, run, symbol_address, unspool

KERNEL = 2**64 - 2**31
KALLSYMS = f"{KERNEL:x} T _text\n{KERNEL + 0x100:x} t first\n{KERNEL + 0x200:x} T _etext\n"
PERF_MAP = "10000 10 one\n10010 10 two words\n"


def with_endings(text, endings):
    lines = text.splitlines()
    return "".join(line + endings[i % len(endings)] for i, line in enumerate(lines))


ENDINGS = pytest.mark.parametrize("endings", [["\r"], ["\r\n"], ["\r", "\n", "\r\n"]], ids=repr)


def names_with(folder, kallsyms=KALLSYMS.encode(), perf_map=PERF_MAP.encode()):  # noqa: B008
    recording = Recording()
    recording.map(0x10000, 0x1000, "//anon")
    recording.map(KERNEL, 2**24, "[kernel.kallsyms]_text", KERNEL, pid=-1, misc=IN_KERNEL)
    recording.sample(KERNEL_CONTEXT, KERNEL + 0x108)
    recording.sample(0x10004)
    recording.sample(0x10014)
    (folder / "kallsyms").write_bytes(kallsyms)
    (folder / "perf-7.map").write_bytes(perf_map)
    options = ["--symfs", folder, "--kallsyms", folder / "kallsyms", "-F", "ip,sym"]
    done = unspool("script", "-i", recording.save(folder), *options)
    return [line.split(None, 1)[1] for line in done.stdout.splitlines() if line], done.stderr


@ENDINGS
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_line_ends_of_kallsyms_and_perf_maps(tmp_path, endings, mark):
    files = [(mark + with_endings(text, endings)).encode() for text in (KALLSYMS, PERF_MAP)]
    assert names_with(tmp_path, *files)[0] == ["first", "one", "two words"]


def test_a_name_in_a_perf_map_may_hold_a_carriage_return(tmp_path):
    names, _ = names_with(tmp_path, perf_map=b"10000 10 RegExp:a\rb+\n10010 10 two\n")
    assert names == ["first", "RegExp:a?b+", "two"]


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-16"), "it is UTF-16"),
        (lambda text: text.encode("utf-16-le"), "it is UTF-16"),
        (lambda text: text.encode("utf-16-be"), "it is UTF-16"),
        (lambda text: gzip.compress(text.encode()), "it is compressed"),
        (lambda text: lzma.compress(text.encode()), "it is compressed"),
    ],
)
def test_a_table_that_is_not_plain_text(tmp_path, save, cause):
    names, messages = names_with(tmp_path, save(KALLSYMS), save(PERF_MAP))
    assert names == ["[unknown]"] * 3
    assert f"kallsyms: {cause}" in messages and f"perf-7.map: {cause}" in messages


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (b"0000000000000000 T _text\n", "kptr_restrict"),
        (b"", "the file is empty"),
        (b"cat: /proc/kallsyms: Permission denied\n", "lines of ADDRESS TYPE NAME"),
    ],
)
def test_only_hidden_addresses_are_blamed_on_kptr_restrict(tmp_path, table, cause):
    _, messages = names_with(tmp_path, table)
    assert cause in messages and ("kptr_restrict" in messages) == (cause == "kptr_restrict")


@ENDINGS
def test_line_ends_of_addresses(subject, endings):
    """There are enough of them for a CRLF to be split between two reads."""
    text = f"{symbol_address(subject, 'main'):x}\n\n{symbol_address(subject, 'leaf'):x}\n0\n" * 9000
    text = text.replace("\n\n", "\n \n")
    answers = [
        unspool("addr2line", "-e", subject, input=lines.encode(), text=False).stdout
        for lines in (text, with_endings(text, endings))
    ]
    assert answers[0] == answers[1]


def test_a_carriage_return_is_answered_without_waiting_for_a_line_feed(subject):
    main = f"{symbol_address(subject, 'main'):x}"
    command = [*EMULATOR, UNSPOOL, "addr2line", "-fe", subject]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(f"{main}\r".encode())
        assert select.select([process.stdout], [], [], 30)[0]
        answer = process.stdout.read(4096)
        assert answer.startswith(b"main\n")
        assert process.communicate(f"\n{main}\r\r\n".encode())[0] == answer


def test_addresses_in_utf16(subject):
    typed = "1040\n".encode("utf-16")
    assert (
        b"UTF-16" in unspool("addr2line", "-e", subject, input=typed, text=False, status=1).stderr
    )


@ENDINGS
def test_line_ends_of_listings(tmp_path, subject, endings):
    listing = run("objdump", "-d", subject).stdout * 3
    (tmp_path / "listing").write_bytes(
        with_endings(listing, endings).replace("\r\n", " \r\n").encode()
    )
    found = unspool("annotate", "-e", subject, tmp_path / "listing", text=False).stdout
    expected = unspool("annotate", "-e", subject, input=listing.encode(), text=False).stdout
    assert [line.rstrip() for line in found.splitlines() if line.strip()] == [
        line.rstrip() for line in expected.splitlines() if line.strip()
    ]
    assert b";;> " in found and (endings != ["\r"] or b"\n" not in found)


@ENDINGS
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_line_ends_of_sources(tmp_path, endings, compiler):
    source = "int first(void) { return 1; }\nint second(void) { return 2; }\nint main(void) {}\n"
    (tmp_path / "a.c").write_bytes(with_endings(source, endings).encode())
    program = tmp_path / "a"
    run(compiler, "-g", "-static", "-nostdlib", "-Wl,-emain", tmp_path / "a.c", "-o", program)
    listing = run("objdump", "--disassemble=second", program).stdout
    annotated = unspool("annotate", "--source", "-e", program, input=listing).stdout
    assert ";;> | int second(void) { return 2; }\n" in annotated

    recording = Recording()
    recording.map(0x400000, 0x2000, program)
    recording.sample(symbol_address(program, "second"))
    page = unspool("export", "-i", recording.save(tmp_path), "-o", "-", "--format", "html").stdout
    assert '"int second(void) { return 2; }"' in page


def test_a_source_with_a_byte_order_mark(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 1; }\n", encoding="utf-8-sig")
    program = tmp_path / "a"
    run("gcc", "-g", "-static", "-nostdlib", "-Wl,-emain", tmp_path / "a.c", "-o", program)
    listing = run("objdump", "-d", program).stdout
    annotated = unspool("annotate", "--source", "-e", program, input=listing).stdout
    assert ";;> | int main(void) { return 1; }\n" in annotated
