"""Real Wasmtime, embedded by examples/wasmtime: backtraces by store, and recordings."""

import re
import sys
from pathlib import Path

import pytest
import wasmtime
from recordings import DWARF, ROOT_FRAMES, folded, need_sampling, parse_folded, record
from support import BUILD, PROGRAMS, ROOT, run, unavailable, unspool

GUEST = ROOT / "examples/wasmtime/guest.wat"
ENTERING = ["wasmtime_func_call", "enter_guest", "unspool_call_guest", "make_next_call"]
LEAVING = ["make_next_call", "unspool_call_host", "serve_import"]


@pytest.fixture(scope="module")
def embedder():
    path = BUILD / "examples/wasmtime_stores"
    return path if path.exists() else unavailable("Wasmtime's C API was not found by the build")


def landmarks(names):
    """Without the frames that Wasmtime's build or our compiler may inline or rename."""
    names = [re.sub(r"@@.*|_impl$|^\w+\[\d\]::(function\[\d\]::)?|\[\d\]$", "", n) for n in names]
    unsure = r"_R|_ZN|<?wasmtime::|call_export|print_"
    return [name for name in names if not re.match(unsure, name)]


@pytest.mark.parametrize("order", ["ABA", "AABCBA"])
def test_each_store_has_wasmtimes_own_backtrace(embedder, order):
    text = run(embedder, *(f"{store}:{GUEST}" for store in order)).stdout
    stacks = {
        heading: [line.split() for line in lines.splitlines()]
        for heading, lines in re.findall(r"^(\S.*):\n((?:  .*\n)*)", text, re.M)
    }
    activations = [
        (store, ["leave", *["run", "descend"] * depth, "run"]) for depth, store in enumerate(order)
    ][::-1]
    for store in set(order):
        ours, theirs = stacks[f"Store {store}, by unspool"], stacks[f"Store {store}, by Wasmtime"]
        assert [[owner, name.split("::")[1]] for owner, name in ours] == theirs
        expected = [name for owner, names in activations if owner == store for name in names]
        assert landmarks(name for _, name in ours) == expected

    expected = []
    for store, names in activations:
        expected += [("-", name) for name in (*LEAVING, "wasm_to_array_trampoline")]
        expected += [(store, name) for name in names]
        expected += [("-", name) for name in ("array_to_wasm_trampoline", *ENTERING[:-1])]
    expected += [("-", name) for name in ("make_next_call", *ROOT_FRAMES)]
    found = [(owner, *landmarks([name])) for owner, name in stacks["All frames"]]
    assert [frame for frame in found if len(frame) == 2] == expected


@pytest.fixture
def guests(tmp_path):
    """Two modules whose functions have the same names but one, and a third that never runs."""
    text = (PROGRAMS / "wasm/busy.wat").read_text()
    for name in ("outer", "inner", "idle"):
        source = text.replace("$spin", f"${name}_spin")
        run("wat2wasm", "--debug-names", "-", "-o", tmp_path / f"{name}.wasm", input=source)
    yield ["A:outer.wasm", "B:inner.wasm"]
    for path in tmp_path.glob("*.data"):
        for pid in set(unspool("script", "-i", path, "-G", "-F", "pid").stdout.split()):
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def check_whole_stacks(weights, log):
    """A perf map has no code to read, so a sample at `push rbp`, just after it, or at `ret` skips
    the caller. Each spinning function runs those three instructions once."""
    entry = ["array_to_wasm_trampoline", *ENTERING]
    outer = [*entry, *ROOT_FRAMES]
    inner = [*entry, *LEAVING[1:], "wasm_to_array_trampoline", "run", *outer]
    for name, callers in (("outer_spin", outer), ("inner_spin", inner)):
        stacks = {stack: weight for stack, weight in weights.items() if stack.endswith(name)}
        whole = [name, "float", "run", *callers]
        exact, skipping = (
            sum(w for s, w in stacks.items() if landmarks(s.split(";")[:0:-1]) == chain)
            for chain in (whole, [name, "run", *callers])
        )
        assert exact + skipping == sum(stacks.values()) and exact > 20, stacks
        assert skipping <= (3 if log == "--perfmap" else 0), stacks


@pytest.mark.slow
@pytest.mark.parametrize("log", ["--perfmap", "--jitdump"])
@pytest.mark.parametrize("recorder", ["perf", "unspool"])
def test_recordings_run_from_main_into_the_guests(embedder, guests, tmp_path, log, recorder):
    path, command = tmp_path / "perf.data", [embedder, log, *guests]
    if recorder == "perf":
        record(tmp_path, *command, options=f"-k mono {DWARF},16384", cwd=tmp_path)
    else:
        need_sampling()
        unspool("record", "-e", "cpu-clock:u", "-F", "997", "--", *command, cwd=tmp_path)
    options = ["--no-inline", "--weight", "count"]
    everything = folded(path, *options)
    check_whole_stacks(everything, log)
    assert re.search(r" inner_spin\+0x\w+ \(.*\n.* float\+", unspool("script", "-i", path).stdout)

    def narrowed(*names):
        chosen = [word for name in names for word in ("--guest", tmp_path / f"{name}.wasm")]
        done = unspool("export", "-i", path, "-o", "-", *options, *chosen)
        assert ("idle.wasm: no perf map or jitdump" in done.stderr) == ("idle" in names)
        weights = parse_folded(done.stdout)
        return {stack.split(";", 1)[1]: weight for stack, weight in weights.items()}

    def spinning(weights):
        """The other samples are in the host, or on the way, and there may be any number.

        The example also calls `trap`, whose signal Wasmtime handles on a stack of its own.
        """
        others = r"(\[cut: stack copy ran out];)?(run;)*(run|float|trap|\w+_spin)"
        for stack in weights:
            assert re.fullmatch(rf"(run;)+float;\w+_spin|{others}|\[cut: other stack];trap", stack)
        return {stack: weight for stack, weight in weights.items() if "float;" in stack}

    outer, inner = (
        sum(weight for stack, weight in everything.items() if stack.endswith(f"float;{name}_spin"))
        for name in ("outer", "inner")
    )
    only_inner, only_outer = narrowed("inner", "idle"), narrowed("outer")
    assert spinning(only_inner) == {"run;float;inner_spin": inner}
    assert sum(only_inner.values()) <= sum(everything.values()) - outer
    assert spinning(only_outer) == {"run;float;outer_spin": outer} and only_outer["run"] >= inner
    both = spinning(narrowed("outer", "inner"))
    assert both == {"run;float;outer_spin": outer, "run;run;float;inner_spin": inner}


@pytest.mark.slow
def test_a_component_as_the_guest(tmp_path):
    text = f"""(component
        (core module $host (func $next (export "next")))
        (core {(PROGRAMS / "wasm/busy.wat").read_text().split("(", 1)[1]}
        (core module $start (import "guest" "run" (func $run (param i32)))
            (func $start (export "start") (call $run (i32.const 0))))
        (core instance $host (instantiate $host))
        (core instance $guest (instantiate 1 (with "host" (instance $host))))
        (core instance $start (instantiate $start (with "guest" (instance $guest))))
        (func (export "run") (canon lift (core func $start "start"))))"""
    guest = tmp_path / "component.wasm"
    guest.write_bytes(wasmtime.wat2wasm(text))
    need_sampling()
    options = ["-e", "cpu-clock:u", "-F", "997", "--guest", guest, "-o", "out.folded"]
    command = [sys.executable, PROGRAMS / "runtimes/component.py", guest]
    unspool("record", *options, "--", *command, cwd=tmp_path)
    weights = parse_folded((tmp_path / "out.folded").read_text())
    hottest = max(weights, key=weights.get).split(";")[1:]
    assert [name.split("::")[-1] for name in hottest] == ["start", "run", "f", "spin"]


def test_a_guest_must_be_wasm_and_the_output_a_profile(guests, tmp_path):
    done = unspool("export", "-o", "-", "--guest", BUILD / "unspool", status=1)
    assert "a guest must be a wasm module" in done.stderr
    done = unspool("export", "-o", "a.data", "--guest", "inner.wasm", cwd=tmp_path, status=2)
    assert "another format than perf.data" in done.stderr
