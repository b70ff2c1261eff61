"""unspool annotate, on CLIF, disassemblies and stack traces."""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest
import wasmtime
from playwright.sync_api import sync_playwright
from support import PROGRAMS, UNSPOOL, compile_program, need, run, unspool
from wasm_binary import MODULE_HEADER, code_start, sized, without
from wasm_modules import (
    build_inlined,
    build_with_libc,
    llvm_wasm_chains,
    optimised,
    places,
    unpack_stored,
)

from symbols import llvm_chains

MARK = ";;> "
CLIF_INSTRUCTION = r"@([0-9a-f]{4,}) "
INSTRUCTION = r" *([0-9a-f]+):(?:\s+[0-9a-f ]+[\t|] *\S|\t[a-z]+\b(?![0-9a-f ]*$)| +\t\w)"
SOURCE = PROGRAMS / "wasm/inlined.c"
TRUE_LINES = [
    number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if "/* Frame" in line
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack_stored(tmp_path_factory.mktemp("stored"))


def annotate(module, *arguments, **options):
    return unspool("annotate", "-e", module, *arguments, **options)


def without_comments(text):
    return re.sub(rf"^ *{MARK}.*\n", "", text, flags=re.M)


def places_in(comment):
    found = re.findall(rf"(?:{MARK}|, inlined from )(\S+):(\d+):(\d+)", comment)
    return [(os.path.normpath(file), int(line), int(column)) for file, line, column in found]


def places_by_instruction(text, pattern):
    """Each instruction's address, with what the comment that governs it says."""
    found, comment = [], ""
    for line in text.splitlines():
        if line.startswith(MARK):
            assert line != comment, "the location has not changed"
            comment = line
        elif match := re.match(pattern, line):
            found.append((int(match[1], 16), places_in(comment)))
        elif line.endswith(">:"):
            comment = ""
    return found


def clif_of(folder):
    return "".join(path.read_text() for path in sorted(folder.iterdir()))


# ---- CLIF ----


@pytest.mark.parametrize("name", ["c", "rust", "c-opt", "rust-opt"])
def test_clif_has_llvms_answer_at_every_instruction(stored, name):
    module, original = stored / f"{name}.wasm", clif_of(stored / name)
    done = annotate(module, stored / name)
    assert done.stderr == "" and without_comments(done.stdout) == original
    offsets, ours = zip(*places_by_instruction(done.stdout, CLIF_INSTRUCTION), strict=True)
    theirs = [places(chain) for chain in llvm_wasm_chains(module, offsets)]
    assert len(offsets) == original.count("\n@") > 60 and max(map(len, ours)) >= 3
    depth = 1 if name == "rust-opt" else None  # wasm-opt has damaged its inline frames.
    assert [chain[:depth] for chain in ours] == [chain[:depth] for chain in theirs]


@pytest.mark.parametrize("name", ["c", "rust", "c-opt", "rust-opt", "component"])
def test_cranelift_reads_the_same_functions_afterwards(stored, name):
    text = annotate(stored / f"{name}.wasm", stored / name, "--source", cwd=PROGRAMS.parent.parent)
    assert f"{MARK}| " in text.stdout
    understood = run("clif_reader", input=text.stdout).stdout
    assert understood == run("clif_reader", input=clif_of(stored / name)).stdout
    assert understood.count("function u") == len(list((stored / name).iterdir()))


def test_clif_of_a_component(stored):
    def comments(name):
        return re.findall(f"{MARK}.*", annotate(stored / f"{name}.wasm", stored / name).stdout)

    assert comments("component") == comments("c") + comments("rust")


def test_a_folder_is_changed_only_when_asked(stored, tmp_path):
    module, folder = stored / "c.wasm", shutil.copytree(stored / "c", tmp_path / "my clif")
    original, expected = clif_of(folder), annotate(module, folder).stdout
    annotate(module, folder, "-o", tmp_path / "new")
    assert clif_of(tmp_path / "new") == expected != original
    assert annotate(module, folder, "-o", "/dev/stdout").stdout == expected
    assert "c.wasm: File exists" in annotate(module, folder, "-o", module, status=1).stderr
    assert "--in-place" in annotate(module, folder, "-o", folder, status=1).stderr
    one = next(folder.glob("*mix*"))
    assert "--in-place" in annotate(module, one, "-o", one, status=1).stderr
    assert "replace the module" in annotate(module, one, "-o", module, status=1).stderr
    annotate(stored / "c-opt.wasm", folder, "--in-place", status=1)
    assert clif_of(folder) == original
    for _ in range(2):
        assert annotate(module, folder, "--in-place").stdout == ""
        assert clif_of(folder) == expected


@pytest.mark.parametrize(
    ("module", "listing"), [("c", "c-opt"), ("c-opt", "c"), ("c", "rust"), ("rust", "rust-opt")]
)
def test_clif_of_another_module_is_refused(stored, module, listing):
    done = annotate(stored / f"{module}.wasm", stored / listing, status=1)
    assert re.search(rf"\.clif:\d+: this listing is not of \S+/{module}\.wasm: \w", done.stderr)


def test_no_file_is_written_unless_all_fit(stored, tmp_path):
    module, folder = stored / "c.wasm", shutil.copytree(stored / "c", tmp_path / "mixed")
    shutil.copy(next((stored / "rust").glob("*run*")), folder / "z.clif")
    original = clif_of(folder)
    for output in (["--in-place"], ["-o", tmp_path / "new"]):
        assert "z.clif" in annotate(module, folder, *output, status=1).stderr
    assert clif_of(folder) == original and not (tmp_path / "new").exists()
    done = annotate(module, stored / "c", "--source", "-o", tmp_path / "new", cwd=stored)
    assert done.stderr.count("cannot be read") == 1


def test_a_module_with_no_line_table(stored, tmp_path):
    module = tmp_path / "bare.wasm"
    module.write_bytes(without((stored / "c.wasm").read_bytes(), ".debug"))
    done = annotate(module, stored / "c", status=1)
    assert "bare.wasm: it has no line table" in done.stderr
    assert done.stdout == clif_of(stored / "c")


def test_odd_text_is_copied_as_it_is(stored):
    module, listing = stored / "c.wasm", clif_of(stored / "c").encode()
    expected = annotate(module, input=listing, text=False).stdout
    changes = [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: re.sub(rb"@\w+", lambda match: match[0].upper(), text),
        lambda text: b"\xef\xbb\xbf" + text.rstrip(),
        lambda text: b"\0\xff" + b"@0063 " * 50000 + b"\n\n" + text,
    ]
    for change in changes:
        assert annotate(module, input=change(listing), text=False).stdout == change(expected)
    assert "found no CLIF offset" in annotate(module, input="Hello\n").stderr


def test_any_text_is_safe(stored):
    chance, module = random.Random(8), stored / "c.wasm"
    lines = clif_of(stored / "c").splitlines() + run("wasm-objdump", "-d", module).stdout.split(
        "\n"
    )
    lines += [shape.format(name="mix", index=3, offset=300) for shape in FRAME_SHAPES] * 20
    for _ in range(60):
        halves = [chance.choice(lines) for _ in range(100)]
        cuts = [half[: chance.randrange(50)] + chance.choice(["", "\n", "\n"]) for half in halves]
        done = annotate(module, input="".join(cuts) + "\n", status=None)
        assert done.returncode in (0, 1) and without_comments(done.stdout) == "".join(cuts) + "\n"


def test_source_text_stays_text(stored, tmp_path):
    lines = SOURCE.read_bytes().split(b"\n")
    lines[22] = b"\t\x1b[31m total\t/\xe9 parts\xc3\xa9 " + b"x" * 300 + b"\r"
    (tmp_path / "tests/programs/wasm").mkdir(parents=True)
    (tmp_path / "tests/programs/wasm/inlined.c").write_bytes(b"\n".join(lines))
    arguments = [stored / "c.wasm", stored / "c", "--source", "-s", "--no-inline"]
    done = annotate(*arguments, "--symfs", tmp_path, cwd=stored)
    assert f"{MARK}inlined.c:23:18 in share\n{MARK}| ?[31m total /? partsé xxx" in done.stdout
    assert f"{MARK}| int result = relay(count + 1, parts); /* Frame 6 */\n" in done.stdout
    assert "x" * 200 not in done.stdout and "inlined from" not in done.stdout
    assert "cannot be read, such as ./tests/" in annotate(*arguments, cwd=stored).stderr


# ---- Disassemblies ----


def check_disassembly(module, command, ask_llvm):
    listing = run(*command.split(), module).stdout
    done = annotate(module, input=listing)
    assert done.stderr == "" and without_comments(done.stdout) == listing
    addresses, ours = zip(*places_by_instruction(done.stdout, INSTRUCTION), strict=True)
    theirs = [places(chain) for chain in ask_llvm(module, addresses)]
    # Where there is no line, LLVM may name a file from the symbol table.
    differing = [
        (hex(at), a, b)
        for at, a, b in zip(addresses, ours, theirs, strict=True)
        if a != b and (a or b[0][1])
    ]
    assert not differing and sum(map(bool, ours)) > 40


@pytest.mark.parametrize(
    "command", ["wasm-objdump -d", "llvm-objdump-19 -d", "llvm-objdump-19 -d --no-show-raw-insn"]
)
def test_wasm_disassembly(stored, command):
    check_disassembly(stored / "c.wasm", command, llvm_wasm_chains)


@pytest.mark.slow
def test_wasm_disassembly_of_the_c_library(tmp_path):
    check_disassembly(build_with_libc(tmp_path), "wasm-objdump -d", llvm_wasm_chains)


def test_offsets_from_the_code_section(stored):
    module = stored / "c.wasm"
    expected = annotate(module, input=run("wasm-objdump", "-d", module).stdout).stdout
    listing = run("wasm-objdump", "-d", "--section-offsets", module).stdout
    found = annotate(module, input=listing).stdout
    assert re.findall(f"{MARK}.*", found) == re.findall(f"{MARK}.*", expected)
    offset = int(re.search(r"(\w+): .*i32.div_s", expected)[1], 16)
    frame = f"at wasm-function[3]:{offset - code_start(module.read_bytes()):#x}"
    assert "inlined.c:23:18 in share" in annotate(module, "--offsets=code", input=frame).stdout


@pytest.mark.parametrize(
    ("compiler", "command"),
    [
        ("gcc", "objdump -d"),
        ("gcc", "objdump -dS -Mintel --no-show-raw-insn"),
        ("gcc", "llvm-objdump -d"),
        ("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump -d"),
        ("arm-linux-gnueabihf-gcc", "arm-linux-gnueabihf-objdump -d"),
    ],
)
def test_native_disassembly(tmp_path, compiler, command):
    flags = "-g -O2 -shared -fPIC -nostdlib -w"
    check_disassembly(
        compile_program(tmp_path, "wasm/inlined.c", f"{compiler} {flags}"), command, llvm_chains
    )


def test_each_section_of_an_object_file_counts_from_its_start(tmp_path):
    unit = compile_program(tmp_path, "wasm/inlined.c", "gcc -g -O2 -w -c -ffunction-sections")
    text = annotate(unit, input=run("objdump", "-dr", unit).stdout).stdout
    parts = re.split(r"section \.text\.(\w+)\S*:", text)[1:]
    assert {"unused", "mix", "relay", "run"} == set(parts[::2])
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        assert set(re.findall(rf"{MARK}.* in (\w+)", part)) == {name}


@pytest.mark.parametrize("compiler", ["gcc -c", "gcc -shared -fPIC -Wl,-z,noseparate-code", "wasm"])
def test_sections_that_are_not_code_get_no_lines(stored, tmp_path, compiler):
    module, tool = stored / "c.wasm", "llvm-objdump-19"
    if compiler != "wasm":
        module, tool = (
            compile_program(tmp_path, "wasm/inlined.c", f"{compiler} -g -O2 -w"),
            "objdump",
        )
    of_code, of_all = (
        annotate(module, input=run(tool, option, module).stdout).stdout for option in ("-d", "-D")
    )
    assert lines_in(of_all) == lines_in(of_code) != []


def test_a_disassembly_of_another_build_is_refused(stored, tmp_path):
    one = compile_program(tmp_path, "tiny.c", "gcc -g -O0", "one")
    other = compile_program(tmp_path, "tiny.c", "gcc -g -O2", "other")
    native, wasm = run("objdump", "-d", other), run("wasm-objdump", "-d", stored / "c-opt.wasm")
    for module in (one, stored / "c.wasm"):
        for listing in (native.stdout, wasm.stdout):
            done = annotate(module, input=listing, status=1)
            assert f"this listing is not of {module}" in done.stderr
            assert without_comments(done.stdout) == listing


# ---- Stack traces ----

FRAME_SHAPES = [
    "    at {name} (https://example.com/c.wasm:wasm-function[{index}]:{offset:#x})",
    "    at https://example.com/c.wasm:wasm-function[{index}]:{offset:#x}",
    "    at null.<anonymous> (wasm://wasm/0012abcd:wasm-function[{index}]:{offset:#x})",
    "    at ${name} (c.wasm:{offset:#x})",
    "${name} @ c.wasm:{offset:#x}",
    "c.wasm.{name}@https://example.com/c.wasm:wasm-function[{index}]:{offset:#x}",
    "@https://example.com/c.wasm:wasm-function[{index}]:{offset:#x}",
    "    {index}: {offset:#8x} - <unknown>!<wasm function {index}>",
    "{name}@https://example.com/ line 2 > WebAssembly.compile:wasm-function[{index}]:{offset:#x}",
    "wasi:cli/run@0.2.0#{name}@https://example.com/c.wasm:wasm-function[{index}]:{offset:#x}",
    "12:30:01 app@1[7]:     at {name} (wasm://wasm/0012abcd:wasm-function[{index}]:{offset:#x})",
    "12:30:01 app@1[7]:     at ${name} (c.wasm:{offset:#x})",
    "12:30:01 app@1[7]: @https://example.com/c.wasm:wasm-function[{index}]:{offset:#x}",
    "12:30:01 app@1[7]:     {index}: {offset:#8x} - c.wasm!{name}",
]


def trap_in_node(module):
    return run("node", PROGRAMS / "runtimes/trap.js", module, status=1).stderr


def trap_in_chromium(module):
    script = """async (bytes) => {
        const made = await WebAssembly.instantiate(new Uint8Array(bytes), {host: {report() {}}});
        try { made.instance.exports.run(3, 0); } catch (trap) { return trap.stack + "\\n"; }
    }"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        return browser.new_page().evaluate(script, list(module.read_bytes()))


def trap_in_wasmtime(module):
    store = wasmtime.Store()
    report = wasmtime.Func(store, wasmtime.FuncType([wasmtime.ValType.i32()], []), lambda _: None)
    instance = wasmtime.Instance(store, wasmtime.Module.from_file(store.engine, module), [report])
    with pytest.raises(wasmtime.Trap) as trap:
        instance.exports(store)["run"](store, 3, 0)
    return f"{trap.value}\n"


def lines_in(text):
    return [line for comment in re.findall(f"{MARK}.*", text) for _, line, _ in places_in(comment)]


@pytest.fixture(scope="module")
def node_trace(stored):
    return trap_in_node(stored / "c.wasm")


@pytest.mark.parametrize("trap", [trap_in_node, trap_in_wasmtime])
@pytest.mark.parametrize("way", ["-O0", "-O2", "wasm-opt", "stripped"])
def test_a_trap_shows_the_true_line_of_every_frame(tmp_path, trap, way):
    module = build_inlined(tmp_path, flags="-g -O0" if way == "-O0" else "-g -O2")
    module = shipped = optimised(module) if way == "wasm-opt" else module
    if way == "stripped":
        shipped = tmp_path / "shipped.wasm"
        shipped.write_bytes(without(module.read_bytes(), ".debug", "name"))
    trace = trap(shipped)
    done = annotate(module, input=trace)
    assert lines_in(done.stdout) == TRUE_LINES
    assert done.stderr == "" and without_comments(done.stdout) == trace


@pytest.mark.slow
def test_a_trap_in_a_browser(stored):
    done = annotate(stored / "c.wasm", input=trap_in_chromium(stored / "c.wasm"))
    assert lines_in(done.stdout) == TRUE_LINES and done.stderr == ""


def test_a_trap_in_a_component(stored, tmp_path):
    text = """(component
        (core module)
        (core module $host (func (export "report") (param i32)))
        (core module $start (import "guest" "run" (func $run (param i32 i32) (result i32)))
            (func (export "run") (drop (call $run (i32.const 3) (i32.const 0)))))
        (core instance $host (instantiate $host))
        (core instance $guest (instantiate 0 (with "host" (instance $host))))
        (core instance $start (instantiate $start (with "guest" (instance $guest))))
        (func (export "run") (canon lift (core func $start "run"))))"""
    whole, guest = tmp_path / "whole.wasm", (stored / "c.wasm").read_bytes()
    whole.write_bytes(wasmtime.wat2wasm(text).replace(sized(MODULE_HEADER), sized(guest)))
    trace = run(sys.executable, PROGRAMS / "runtimes/component.py", whole, cwd=tmp_path, status=1)
    done = annotate(whole, input=trace.stderr)
    assert lines_in(done.stdout) == TRUE_LINES and done.stderr == ""


@pytest.mark.parametrize("details", ["0", "1"])
def test_cpp_operators_in_wasmtimes_frames(tmp_path, monkeypatch, details):
    """Wasmtime puts a '!' after the module's name, but leaves both out when it reads DWARF."""
    monkeypatch.setenv("WASMTIME_BACKTRACE_DETAILS", details)
    module = build_inlined(tmp_path, source="operators.cpp")
    trace = trap_in_wasmtime(module)
    assert (" - operator!=" in trace) == (details == "1")
    done = annotate(module, input=trace)
    assert lines_in(done.stdout) == [10, 15, 21] and done.stderr == ""


@pytest.mark.parametrize("shape", FRAME_SHAPES)
def test_the_ways_that_engines_write_a_frame(stored, node_trace, shape):
    frames = re.findall(r"(\w+) \(wasm:.*\[(\d)\]:(\w+)", node_trace)
    trace = "\n".join(shape.format(name=n, index=i, offset=int(o, 16)) for n, i, o in frames)
    done = annotate(stored / "c.wasm", input=trace)
    assert lines_in(done.stdout) == TRUE_LINES and done.stderr == ""


def test_a_name_that_wasmtime_mistakes_for_a_type(tmp_path):
    module = build_inlined(tmp_path, flags="-g -O2 -Dmix=f")
    trace = trap_in_wasmtime(module)
    assert "!float" in trace and lines_in(annotate(module, input=trace).stdout) == TRUE_LINES


def test_frames_of_other_modules_get_no_comment(stored, node_trace):
    module = stored / "c.wasm"
    for change in (("relay (", "other ("), ("function[2]", "function[7]")):
        done = annotate(module, input=node_trace.replace(*change))
        assert lines_in(done.stdout) == [*TRUE_LINES[:3], TRUE_LINES[-1]]
        assert f"this frame is not in {module}" in done.stderr
    done = annotate(stored / "rust.wasm", input=node_trace, status=1)
    assert done.stdout == node_trace and "none of the wasm frames is in it" in done.stderr
    shifted = re.sub(r":(0x\w+)", lambda match: f":{int(match[1], 16) - 2:#x}", node_trace)
    assert "may be another build" in annotate(module, input=shifted).stderr


def test_a_live_log_is_answered_as_it_comes(stored, node_trace):
    frame = re.search(r".*wasm-function.*\n", node_trace)[0]
    command = ["timeout", "60", UNSPOOL, "annotate", "-e", stored / "c.wasm"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as tool:
        print(frame, end="", file=tool.stdin, flush=True)
        assert tool.stdout.readline() == frame
        assert lines_in(tool.stdout.readline()) == TRUE_LINES[:3]


def test_wrong_usage(stored, tmp_path):
    module = stored / "c.wasm"
    assert "name the module with -e" in unspool("annotate", status=2).stderr
    assert "not both" in annotate(module, "--in-place", "-o", "x", "y", status=2).stderr
    assert "has no name" in annotate(module, "--in-place", status=2).stderr
    assert "holds no .clif file" in annotate(module, tmp_path, status=1).stderr
    assert "absent: No such file" in annotate(module, tmp_path / "absent", status=1).stderr
    assert "No space left" in annotate(module, "-o", "/dev/full", input="x", status=1).stderr
