"""Wasm modules and components, through addr2line."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from support import run, unspool
from wasm_binary import CODE, bodies, code_start, component, custom, sections, sized, without
from wasm_modules import (
    build_inlined,
    build_with_libc,
    instruction_offsets,
    llvm_wasm_chains,
    optimised,
    places,
    unpack_stored,
)

from symbols import answers, as_input, chains, comparable


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack_stored(tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def with_libc(tmp_path_factory):
    return build_with_libc(tmp_path_factory.mktemp("libc"))


def every_offset(data):
    return [offset for body in bodies(data) for offset in body]


def written(path, data):
    path.write_bytes(data)
    return path


def check_against_llvm(module):
    offsets = instruction_offsets(module)
    ours = chains(module, offsets)
    assert list(map(comparable, ours)) == list(map(comparable, llvm_wasm_chains(module, offsets)))
    assert sum(len(chain) > 1 for chain in ours) > len(ours) / 5


@pytest.mark.parametrize("flags", ["-g -O0", "-g -O2", "-gdwarf-5 -O2", "-gline-tables-only -O2"])
def test_lines_and_inline_chains(tmp_path, flags):
    check_against_llvm(build_inlined(tmp_path, flags=flags))


@pytest.mark.slow
def test_a_program_with_the_c_library(with_libc):
    check_against_llvm(with_libc)


def calls_of(chain):
    return tuple((inner.function, outer.line, outer.column) for inner, outer in pairwise(chain))


def grade(found, true_calls):
    """A line can have only the inline chains that it had before wasm-opt."""
    grades = Counter()
    for chain in found:
        if chain and chain[0].line and (options := true_calls.get(chain[0][1:])):
            calls = calls_of(chain)
            is_short = any(option[len(option) - len(calls) :] == calls for option in options)
            grades["exact" if calls in options else "short" if is_short else "wrong"] += 1
    return grades


@pytest.mark.slow
@pytest.mark.parametrize("passes", ["", "--inlining-optimizing --duplicate-function-elimination"])
def test_after_wasm_opt_lines_stay_and_unsound_frames_go(with_libc, passes):
    true_calls = defaultdict(set)
    for chain in filter(None, chains(with_libc, instruction_offsets(with_libc))):
        true_calls[chain[0][1:]].add(calls_of(chain))
    module = optimised(with_libc, *passes.split())
    offsets = instruction_offsets(module)
    ours, theirs = chains(module, offsets), llvm_wasm_chains(module, offsets)
    assert [places(chain)[:1] for chain in ours] == [places(chain)[:1] for chain in theirs]

    grades, llvm_grades = grade(ours, true_calls), grade(theirs, true_calls)
    print(passes, grades, llvm_grades)
    assert llvm_grades["wrong"] > 1000, "the debug info is no longer damaged"
    assert grades["wrong"] <= 10 and grades["exact"] > llvm_grades["exact"] > 8000


def test_dead_code_claims_no_live_address(tmp_path):
    """wasm-opt removes `unused` and moves its ranges to 0, where live code begins."""
    module = build_inlined(tmp_path, "--no-gc-sections")
    assert b"unused" in module.read_bytes()
    module = optimised(module)
    assert "DW_AT_low_pc\t(0x00000000)" in run("llvm-dwarfdump-19", "-n", "unused", module).stdout
    found = chains(module, every_offset(module.read_bytes()))
    assert {chain[-1].function for chain in found} == {"run", "relay", "mix"}
    assert not {level.line for chain in found for level in chain} & {*range(31, 37)}


def test_the_three_kinds_of_offset(stored):
    module = stored / "c.wasm"
    data = module.read_bytes()
    expected = unspool("addr2line", "-fie", module, input=as_input(every_offset(data))).stdout
    assert "share\n./tests/programs/wasm/inlined.c:23\n" in expected
    from_code = as_input(offset - code_start(data) for offset in every_offset(data))
    from_functions = "".join(
        f"{index}+{offset:x}\n"
        for index, body in enumerate(bodies(data), start=1)  # One function is imported.
        for offset in range(len(body))
    )
    for kind, text in (("code", from_code), ("function", from_functions)):
        assert (
            unspool("addr2line", "-fie", module, "--offsets", kind, input=text).stdout == expected
        )
    outside = ["0+1", "4+1", f"1+{len(bodies(data)[0]):x}", "7"]
    done = unspool("addr2line", "-e", module, "--offsets", "function", *outside)
    assert done.stdout == "??:0\n" * 4 and "INDEX+OFFSET" in done.stderr
    assert answers(module, [0, code_start(data), len(data)])[0][1]["miss"] == "not code"


def test_core_modules_in_nested_components(stored):
    whole = stored / "component.wasm"
    for index, name in enumerate(["c.wasm", "rust.wasm"]):
        data = (stored / name).read_bytes()
        offsets, shift = every_offset(data), whole.read_bytes().index(data)
        assert chains(whole, [shift + at for at in offsets]) == chains(stored / name, offsets)
        from_code = [at - code_start(data) for at in offsets]
        options = ["--offsets", "code", "--core-module", str(index)]
        assert chains(whole, from_code, *options) == chains(stored / name, offsets)
    done = unspool("addr2line", "-e", whole, "--offsets", "code", "5", status=1)
    assert "give --core-module a number from 0 to 1" in done.stderr


def test_names_without_dwarf(stored, tmp_path):
    data = (stored / "c.wasm").read_bytes()
    starts = [body.start for body in bodies(data)]

    def names(*dropped):
        module = written(tmp_path / "bare.wasm", without(data, *dropped))
        return [chain[0].function for chain in chains(module, starts)]

    assert names(".debug") == ["run", "relay", "mix"]
    assert names(".debug", "name") == ["run", "wasm-function[2]", "wasm-function[3]"]


def test_every_kind_of_import_is_stepped_over(tmp_path):
    text = """(module (import "a" "t" (table 1 2 funcref)) (import "a" "f" (func))
        (import "a" "m" (memory 1 2 shared)) (import "a" "g" (global (mut i64)))
        (import "a" "e" (tag (param i32))) (import "a" "h" (func)) (func $own nop))"""
    module = tmp_path / "imports.wasm"
    run("wat2wasm", "--enable-all", "--debug-names", "-", "-o", module, input=text)
    assert unspool("addr2line", "-fe", module, "--offsets=function", "2+1").stdout[:4] == "own\n"


@pytest.mark.parametrize(
    "url", ["my lines.wasm", "my%20lines.wasm", "https://example.com/my%20lines.wasm?v=2", "file"]
)
def test_external_debug_info(stored, tmp_path, url):
    data = (stored / "c.wasm").read_bytes()
    debug_file = written(tmp_path / "my lines.wasm", data)
    link = sized((debug_file.as_uri() if url == "file" else url).encode())
    module = written(tmp_path / "a.wasm", without(data, ".d") + custom("external_debug_info", link))
    offsets = every_offset(data)
    assert chains(module, offsets) == chains(stored / "c.wasm", offsets)

    debug_file.write_bytes((stored / "c-opt.wasm").read_bytes())
    found, warnings = answers(module, offsets[:1])
    assert found[0]["miss"] == "wrong build id" and "another build" in warnings
    debug_file.unlink()
    found, warnings = answers(module, offsets[:1])
    assert found[0]["miss"] == "no file" and "my lines.wasm" in warnings


def test_a_module_is_not_its_own_debug_file(stored, tmp_path):
    data = (stored / "c.wasm").read_bytes()
    link = custom("external_debug_info", sized(b"https://example.com/symbols/c.wasm"))
    module = written(tmp_path / "c.wasm", without(data, ".d") + link)
    offsets = every_offset(data)
    assert chains(module, offsets, "--debug-dir", stored) == chains(stored / "c.wasm", offsets)


def test_a_debug_file_is_found_by_build_id(tmp_path):
    whole = build_inlined(tmp_path, "--build-id=0xabcdef0123")
    data = whole.read_bytes()
    module = written(tmp_path / "stripped.wasm", without(data, ".debug"))
    (tmp_path / ".build-id/ab").mkdir(parents=True)
    written(tmp_path / ".build-id/ab/cdef0123.debug", data)
    offsets = every_offset(data)
    assert chains(module, offsets, "--debug-dir", tmp_path) == chains(whole, offsets)
    assert answers(module, offsets[:1])[0][0]["miss"] == "no debug info"


def test_a_cut_module_keeps_what_is_there(stored, tmp_path):
    data = (stored / "c.wasm").read_bytes()
    code = next(section for section in sections(data) if section.id == CODE)
    module = written(tmp_path / "cut.wasm", data[: code.start + len(code.contents) - 5])
    found, warnings = answers(module, [bodies(data)[0].start])
    assert found[0]["frames"][0]["function"] == "run"
    assert "cut.wasm: a wasm module is cut short" in warnings


def test_components_cannot_nest_without_end(stored, tmp_path):
    data = (stored / "c.wasm").read_bytes()
    for _ in range(200):
        data = component(data)
    done = unspool("addr2line", "-e", written(tmp_path / "deep.wasm", data), "0", status=1)
    assert "nests more than 100" in done.stderr


@pytest.mark.parametrize("name", ["c-opt.wasm", "component.wasm"])
def test_damaged_bytes_are_safe(stored, tmp_path, name):
    data, chance = (stored / name).read_bytes(), random.Random(8)
    for _ in range(60):
        damaged = bytearray(data)
        for _ in range(chance.choice([1, 4, 30])):
            damaged[chance.randrange(chance.choice([100, 3000]) - 1)] = chance.randrange(256)
        module = written(tmp_path / name, damaged)
        done = unspool("addr2line", "-fie", module, input=as_input(range(400)), status=None)
        assert (done.returncode, bool(done.stdout)) in ((0, True), (1, False)), done.stderr
        assert done.returncode == 0 or done.stderr.startswith(f"unspool: {module}: ")
