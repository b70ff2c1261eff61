"""The names of each language, from its own compiler, and names that are made to do harm."""

import re
import struct

import pytest
from perf_data import Recording
from recordings import record
from support import PROGRAMS, run, unspool

LANGUAGES = PROGRAMS / "languages"


def shown_names(binary):
    """What `addr2line -C` calls each function, by its symbol."""
    functions = re.findall(r"(?m)^(\w+) \w+ [TtW] (.*)$", run("nm", "-S", binary).stdout)
    addresses = "".join(f"{address}\n" for address, _ in functions)
    lines = unspool("addr2line", "-fCe", binary, input=addresses, timeout=60).stdout.splitlines()
    return dict(zip((name for _, name in functions), lines[::2], strict=True))


def demangled(folder, *names):
    """The same, for symbols of our own choosing."""
    source = "".join(f'.type "{n}", @function\n"{n}": nop\n.size "{n}", 1\n' for n in names)
    run("as", "-o", folder / "names.o", input=source)
    shown = shown_names(folder / "names.o")
    return [shown[name] for name in names]


def in_profile(folder, binary):
    """The functions that `annotate` names, which are spelled as in profiles."""
    (folder / "listing").write_text(run("objdump", "-d", binary).stdout)
    return unspool("annotate", "-e", binary, folder / "listing").stdout


@pytest.mark.portable
def test_cpp20_from_clang(tmp_path):
    program = tmp_path / "program"
    run("clang++-19", "-std=c++20", "-g", LANGUAGES / "constraints.cpp", "-o", program)
    assert {name: shown for name, shown in shown_names(program).items() if name[:2] == "_Z"} == {
        "_Z11constrainedITk5SmalliET_S0_": "int constrained<int>(int)",
        "_Z7deducedITnDaLi2EEiv": "int deduced<2>()",
        "_Z8requiredIiQ5SmallIT_EES0_S0_": "T required<int>(T)",
        "_ZN4ViewIcE2ofITk5OtherIS_IT_EEiEEvS3_": "void View<char>::of<int>(T)",
        # GNU's spelling, with a space between the brackets.
        "_Z8ordinaryI3BoxIS0_IiEEEvT_": "void ordinary<Box<Box<int> > >(Box<Box<int> >)",
    }
    assert re.search(r"(?m) constrained<int>$", in_profile(tmp_path, program))


@pytest.mark.portable
@pytest.mark.parametrize("count", [40, 400, 1500])
def test_long_cpp_names(tmp_path, count):
    tags = [f"BoundaryConditionTag{number:04}" for number in range(count)]
    name = "_ZN8PipelineIJ" + "".join(f"{len(tag)}{tag}" for tag in tags) + "EE3runEl"
    readable = f"Pipeline<{', '.join(tags)}>::run(long)"
    assert demangled(tmp_path, name, f"{name}@plt") == [readable, f"{readable}@plt"]


def test_long_names_keep_gnus_spelling(tmp_path):
    name = "_Z1fI1AI1BI1200" + "x" * 1200 + "EEEvv"
    assert demangled(tmp_path, name) == [run("c++filt", "-r", name).stdout.strip()]


def back_reference(index):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return f"S{digits[index // 36] if index >= 36 else ''}{digits[index % 36]}_"


def doubling_d_name(depth):
    """Each parameter is an associative array from the parameter before it to the same."""
    name, last = "_D1a1fFi", 7
    for _ in range(depth):
        start = len(name)
        name += "H"
        for _ in range(2):
            name += "Q" + chr(ord("a") + len(name) - last)
        last = start
    return name + "Zv"


@pytest.mark.portable
def test_hostile_names_stay_raw(tmp_path):
    doubling = "1PI" + "S_I" * 60 + "iiE" + "".join(f"{back_reference(n)}E" for n in range(60))
    expansions = "".join(f"Dp1AIT_{back_reference(3 * n)}E" for n in range(12))
    deep = {"P": "i", "1AI": "i", "u1aI": "i", "Z": "1a", "Dtng": "i", "U1a": "i", "A_": "i"}
    names = [
        # Exponential in time or size. A constraint (Tk) leaves the name to LLVM's demangler.
        "_ZN1Acv" + "T_I" * 60 + "i" + "E" * 60 + "Ev",
        f"_Z1f{doubling}DpS1N_",
        f"_Z1fITk1CiEv{doubling.replace('S_', 'S1_')}",
        "_Z1fIJ" + "i" * 2000 + f"EEv{expansions}",
        "_ZN1AcvT_IS0_EEv" + "PS1_" * 300,
        doubling_d_name(60),
        # As deep as their size allows.
        *(
            f"_Z1f{level * (size // len(level))}{end}"
            for level, end in deep.items()
            for size in (1000, 65000)
            if size > 1000 or level not in ("P", "U1a", "A_")
        ),
        *(f"_Z1fI{level * 32000}" for level in ("Tp", "Tt", "JJ", "XL")),
        "_Z1fIX" + "ng" * 32000,
        "_D1a1fF" + "A" * 65000,
        "_Z1f" + "P" * 200000 + "i",
    ]
    assert [
        n[:40] for n, shown in zip(names, demangled(tmp_path, *names), strict=True) if shown != n
    ] == []
    assert demangled(tmp_path, doubling_d_name(1)) == ["a.f(int, int[int])"]


def test_ocaml(tmp_path):
    (tmp_path / "grid.ml").write_text((LANGUAGES / "grid.ml").read_text())
    run("ocamlopt", "-c", "grid.ml", cwd=tmp_path)
    shown = {re.sub(r"_\d+$", "", name) for name in shown_names(tmp_path / "grid.o").values()}
    assert shown == {"Grid.+|", "Grid.work", "Grid.entry"}


def test_d(tmp_path):
    run("gdc-12", "-g", "-shared-libphobos", LANGUAGES / "grid.d", "-o", tmp_path / "grid")
    assert set(shown_names(tmp_path / "grid").values()) >= {
        "D main",
        "grid.Cell.value() const",
        "grid.twice!(int).twice(int)",
        "grid.pick(return scope int*)",
    }
    listing = in_profile(tmp_path, tmp_path / "grid")
    assert {"grid.Cell.value", "grid.twice!(int).twice"} <= set(listing.split())


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_ada_beside_c(tmp_path, debug):
    run("gnatchop-12", "-q", LANGUAGES / "work.ada", cwd=tmp_path)
    run("gcc", "-c", "-xc", "-", "-o", tmp_path / "c.o", input="void evlist__open(void) {}")
    run("gnatmake-12", "-q", debug, "work.adb", "-largs", "c.o", cwd=tmp_path)
    shown = {re.sub(r"\.\d+$", "", raw): n for raw, n in shown_names(tmp_path / "work").items()}
    expected = {
        "_ada_work": "work",
        "work__inner": "work.inner",
        "work__runnerTKB": "work.runner",
        "grid__Oadd": 'grid."+"',
        "grid__step": "grid.step",
        "grid__step__2": "grid.step",
        "grid__cells__clearX": "grid.cells.clear",
        "grid___elabs": "grid'Elab_Spec",
        "evlist__open": "evlist__open",
    }
    assert {raw: shown.get(raw) for raw in expected} == expected
    assert "grid.lock.take" in shown.values()


def test_objective_c(tmp_path):
    run("gcc-12", "-c", LANGUAGES / "grid.m", "-o", tmp_path / "grid.o")
    assert set(shown_names(tmp_path / "grid.o").values()) >= {
        "+[My_Grid make_one]",
        "-[My_Grid moveTo:at:]",
        "-[My_Grid(Drawing) draw]",
        "_i_Other__plain",
    }


@pytest.mark.portable
def test_newer_ocaml_and_java(tmp_path):
    names = {
        "camlStdlib__List.map_482": "Stdlib.List.map_482",
        "camlStdlib.$40_196": "Stdlib.@_196",
        "camlGrid.entry": "Grid.entry",
        "camlGrid$add_12": "Grid.add_12",
        "camlStdlib$$$40_196": "Stdlib.@_196",
        "Ljava/lang/String;charAt(I)C": "java.lang.String.charAt(int)",
        "La/B$C;f([[JLa/D;Z)[La/E;": "a.B$C.f(long[][], a.D, boolean)",
        "Ljava/lang/Object;<init>()V": "java.lang.Object<init>()",
    }
    assert demangled(tmp_path, *names) == list(names.values())


JAVA = {
    "Ljava/lang/StringLatin1;equals([B[B)Z": "java.lang.StringLatin1.equals(byte[], byte[])",
    "La/B;<init>(Ljava/lang/String;JZ)V": "a.B<init>(java.lang.String, long, boolean)",
}


@pytest.mark.parametrize("kind", ["perf map", "jitdump"])
def test_java_as_a_jvmti_agent_logs_it(tmp_path, kind):
    recording, starts = Recording(), [0x10000, 0x10100]
    if kind == "perf map":
        lines = [f"{start:x} 10 {name}\n" for start, name in zip(starts, JAVA, strict=True)]
        (tmp_path / "perf-7.map").write_text("".join(lines))
    else:
        dump = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 0, 0)
        for index, (start, name) in enumerate(zip(starts, JAVA, strict=True)):
            body = struct.pack("<2I4Q", 7, 7, start, start, 16, index) + name.encode() + bytes(17)
            dump += struct.pack("<2IQ", 0, 16 + len(body), 1) + body
        (tmp_path / "jit-7.dump").write_bytes(dump)
        recording.map(0x20000, 0x1000, tmp_path / "jit-7.dump")
    recording.map(0x10000, 0x1000, "//anon")
    for start in starts:
        recording.sample(start + 4)
    done = unspool("script", "-i", recording.save(tmp_path), "--symfs", tmp_path, "-F", "ip,sym")
    assert re.findall(r"(?m)^\s+\w+ (.+)$", done.stdout) == list(JAVA.values())


def test_java_and_ocaml_are_spelled_as_perf_spells_them(tmp_path):
    names = [*JAVA, "camlStdlib__bytes__$2b$2b_2205"]
    (tmp_path / "a.c").write_text(
        "static char pages[9][8192] __attribute__((aligned(4096)));"
        + "".join(f"void f{n}(void) {{ pages[{n + 1}][0] = 1; }}" for n in range(len(names)))
        + "int main(void) { f0(), f1(), f2(); }"
    )
    run("gcc", "a.c", "-o", "a", cwd=tmp_path)
    renames = [f"--redefine-sym=f{n}={name}" for n, name in enumerate(names)]
    run("objcopy", *renames, "a", cwd=tmp_path)
    path = record(tmp_path, tmp_path / "a", options="-e page-faults:u -c 1")
    arguments = ["script", "-i", path, "-F", "ip,sym"]
    for done in (run("perf", *arguments), unspool(*arguments)):
        shown = re.findall(r"(?m)^\s*\w+ (.+)$", done.stdout)
        assert {*JAVA.values(), "Stdlib.bytes.++_2205"} <= set(shown)


def test_names_of_c_stay_as_they_are(tmp_path):
    names = """camlInit camlInit.cold camlInit.part.0 caml_alloc camlidl__free LZ4_compress Lock
        La;f(Q)V La;f() _DYNAMIC _Dispatch _D3abc _Reset _Zero evlist__open grid_E grid__step
        _ada_work _i_Grid__draw _c_int00"""
    assert demangled(tmp_path, *names.split()) == names.split()
