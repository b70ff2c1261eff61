"""WebAssembly's source maps, against the source-map package."""

import base64
import json
import os
import shutil
from bisect import bisect_right
from collections import defaultdict

import pytest
from support import PROGRAMS, ROOT, line_of, run, unspool
from wasm_binary import CUSTOM, bodies, component, sized, without
from wasm_modules import build_inlined, instruction_offsets

from symbols import answers, chain_of, chains

DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


@pytest.fixture
def stored(tmp_path):
    run("tar", "-xf", ROOT / "tests/stored/source-maps.tar.xz", "-C", tmp_path)
    return tmp_path


def code_offsets(module):
    return [offset for body in bodies(module.read_bytes()) for offset in body]


def places(module, offsets=None, *options):
    """The file, line and column of each offset, or None; and the warnings."""
    found, warnings = answers(module, offsets or code_offsets(module), *options)
    levels = [chain_of(answer)[:1] for answer in found]
    return [tuple(level[0][1:]) if level and level[0].line else None for level in levels], warnings


def with_url(module, url):
    section = sized(b"sourceMappingURL") + sized(url.encode())
    return without(module, "sourceMappingURL") + bytes([CUSTOM]) + sized(section)


def vlq(value):
    rest, text = abs(value) << 1 | (value < 0), ""
    while rest >> 5:
        rest, text = rest >> 5, text + DIGITS[rest & 31 | 32]
    return text + DIGITS[rest]


def write_map(module, segments, **members):
    """Each segment is an offset, and perhaps a source, a line and a column."""
    last, words = [0] * 4, []
    for segment in segments:
        words.append("".join(vlq(new - old) for new, old in zip(segment, last, strict=False)))
        last[: len(segment)] = segment
    members = {"version": 3, "sources": ["a.c"], "mappings": ",".join(words)} | members
    module.with_suffix(".wasm.map").write_text(json.dumps(members))


@pytest.mark.parametrize(("name", "most_ties"), [("optimised", 0), ("debug", 0.03)])
def test_every_offset_against_the_source_map_package(stored, name, most_ties):
    """Of several segments at one offset, the package takes whichever its search meets."""
    module = stored / f"{name}.wasm"
    packages = os.environ | {"NODE_PATH": str(ROOT / "build/tools/node/node_modules")}
    script = ROOT / "tests/tools/source_map_lines.js"
    said = run("node", script, f"{module}.map", module.stat().st_size, env=packages)
    theirs = json.loads(said.stdout)

    def place(source, line, column):
        return (source, line, column + 1) if line else None

    rivals = defaultdict(set)
    for s in theirs["segments"]:
        rivals[s["generatedColumn"]].add(place(s["source"], s["originalLine"], s["originalColumn"]))
    starts, offsets, ties = sorted(rivals), code_offsets(module), 0
    ours, warnings = places(module)
    for offset, found in zip(offsets, ours, strict=True):
        expected = place(*(theirs["places"][offset][key] for key in ("source", "line", "column")))
        if found != expected:
            assert {found, expected} <= rivals[starts[bisect_right(starts, offset) - 1]]
            ties += 1
    assert (warnings, ties <= most_ties * len(offsets)) == ("", True)
    assert sum(map(bool, ours)) > len(offsets) / 2


def test_a_trace_from_node(stored):
    script = """new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("debug.wasm")),
        {env: {abort() {}}}).exports.run(2)"""
    trace = run("node", "-e", script, cwd=stored, status=1).stderr
    done = unspool("annotate", "-e", stored / "debug.wasm", input=trace)
    source = PROGRAMS / "wasm/points.ts"
    assert [line.split(";;> ")[1] for line in done.stdout.splitlines() if ";;> " in line] == [
        f"debug/points.ts:{line_of(source, 'a / b')}:53 in points/share",
        "no line in points/run",  # The compiler leaves this call out of its map.
    ]


def test_where_a_map_is_found(stored):
    module, own_map = stored / "optimised.wasm", stored / "optimised.wasm.map"
    code, text, expected = module.read_bytes(), own_map.read_bytes(), places(module)
    (stored / "store").mkdir()
    for url, path in [
        ("https://app.invalid/static/my%20app.map?v=2", "my app.map"),
        ("maps/app.map?v=2", "maps/app.map"),
        (f"file://{stored}/far/app.map", "far/app.map"),
        ("before-renaming.wasm.map", own_map.name),
        ("app.map", "store/app.map"),
    ]:
        os.renames(own_map, stored / path)
        module.write_bytes(with_url(code, url))
        assert places(module, None, "--debug-dir", stored / "store") == expected
        os.renames(stored / path, own_map)
    module.write_bytes(without(code, "sourceMappingURL"))
    assert places(module) == expected

    own_map.unlink()
    assert places(module) == ([None] * len(expected[0]), "")
    module.write_bytes(code)
    (warning,) = places(module)[1].splitlines()
    assert "optimised.wasm.map: no usable file was found; tried " in warning
    url = f"data:application/json;base64,{base64.b64encode(text).decode()}"
    module.write_bytes(with_url(code, url))
    assert places(module) == expected


def test_a_core_module_of_a_component(stored):
    module = stored / "optimised.wasm"
    (whole := stored / "whole.wasm").write_bytes(component(module.read_bytes()))
    start = whole.read_bytes().index(module.read_bytes())
    assert places(whole, [start + offset for offset in code_offsets(module)]) == places(module)


def test_maps_as_they_are_saved_and_served(stored):
    module, path = stored / "optimised.wasm", stored / "optimised.wasm.map"
    members, expected = json.loads(path.read_text()), places(module)
    text = json.dumps(members | {"sourcesContent": ["\0é"]}, indent=1).replace("\n", "\r\n")
    for start in ["\ufeff", ")]}'\n"]:
        path.write_text(start + text, newline="")
        assert places(module) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "is empty"),
        (b"<html>", "it is not JSON: line 1, column 1"),
        ("{}".encode("utf-16"), "it is UTF-16"),
        (b"[" * 5000, "maximum parsing depth"),
        (b"[" + b"0," * (1 << 22), "4194304 values"),
        (b'{"version": 2, "mappings": ""}', "not a source map of version 3"),
        (b'{"version": 3, "sections": []}', "an index of other maps"),
        (b'{"version": 3, "mappings": "A;A"}', "as for JavaScript"),
        (b'{"version": 3, "sources": ["a"], "mappings": "AAAA,ACAA"}', "segment 2"),
        (b'{"version": 3, "mappings": "AA"}', "segment 1"),
        (b'{"version": 3, "mappings": "gggggggggA"}', "segment 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_map_is_named_and_functions_are_kept(stored, text, cause):
    module = stored / "debug.wasm"
    (stored / "debug.wasm.map").write_bytes(text)
    (answer,), warning = answers(module, code_offsets(module)[-1:])
    assert warning.startswith(f"unspool: warning: {module}.map: not used: ") and cause in warning
    assert [(bool(level.function), level.line) for level in chain_of(answer)] == [(True, 0)]


def test_a_map_of_another_build_is_refused(stored):
    shutil.copy(stored / "optimised.wasm.map", stored / "debug.wasm.map")
    found, warning = places(stored / "debug.wasm")
    assert not any(found) and "belongs to another build" in warning


def test_each_encoding_fits_at_its_start_and_nowhere_else(tmp_path):
    module = tmp_path / "encodings.wasm"
    run("wat2wasm", "--enable-all", "--no-check", PROGRAMS / "wasm/encodings.wat", "-o", module)
    starts = instruction_offsets(module)
    write_map(module, [(offset, 0, line, 0) for line, offset in enumerate(starts)])
    assert places(module, starts) == ([("a.c", n + 1, 1) for n in range(len(starts))], "")
    inside = sorted(set(range(starts[0], starts[-1])) - set(starts))
    write_map(module, [(offset,) for offset in inside])
    assert f" {len(inside)} of its {len(inside)} places " in places(module)[1]
    write_map(module, [(offset, 0, 0, 0) for offset in [*starts, inside[0]]])
    found, warning = places(module, starts)
    assert all(found) and "its lines may be wrong" in warning


def test_segments_and_dwarf(tmp_path):
    module = build_inlined(tmp_path)
    first, second, *_ = bodies(module.read_bytes())
    a, b, c, d = instruction_offsets(module)[:4]
    from_dwarf = chains(module, [a])
    segments = [(a, 0, 8, 0), (a, 0, 4, 2), (b,), (c, 2, 1, 1), (d, 1, 6, -1)]
    write_map(module, segments, sources=["a.c", "/b.c", None], sourceRoot="src")
    assert chains(module, [a]) == from_dwarf

    module.write_bytes(without(module.read_bytes(), ".debug_"))
    last = ("/b.c", 7, 0)
    expected = [("src/a.c", 5, 3), None, None, last, last, None]
    assert places(module, [a, b, c, d, first[-1], second[0]]) == (expected, "")
