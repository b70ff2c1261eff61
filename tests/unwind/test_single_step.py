"""Real programs under ptrace: the whole chain equals a shadow stack at every instruction."""

import pytest
from readelf import readelf_rows
from stepping import STEPPER, WRONG_TABLES, step_through
from support import UNSPOOL, compile_program, library, run

NO_EH_FRAME = "-fno-asynchronous-unwind-tables"


def slow(*builds):
    marks = [
        pytest.mark.slow,
        pytest.mark.unsanitized(reason="two other builds stand for them"),
    ]
    return [pytest.param(build, marks=marks) for build in builds]


def check(report):
    assert [fault for fault in report.faults if fault.symbol not in WRONG_TABLES] == []
    assert len(report.faults) < 0.005 * report.addresses


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O2",
        pytest.param(f"clang -O2 -g {NO_EH_FRAME} -fuse-ld=lld", marks=pytest.mark.slow),
        *slow(
            "gcc -O0",
            "gcc -O0 -fomit-frame-pointer",
            "gcc -O2 -fno-omit-frame-pointer",
            "gcc -O2 -static",
            "gcc -O2 -static-pie",
            "gcc -O2 -no-pie -falign-functions=1",
            "gcc -O2 -fcf-protection -Wl,-z,ibtplt -fstack-clash-protection",
            f"gcc -O2 -g {NO_EH_FRAME}",
            f"gcc -O2 -g -gz {NO_EH_FRAME} -Wl,--no-eh-frame-hdr",
            "clang -O0",
            "clang -O2",
            "clang -O2 -fno-omit-frame-pointer -static",
            "clang -O2 -fuse-ld=lld -s",
            "musl-gcc -O2 -static",
        ),
    ],
)
def test_awkward_frames(tmp_path, build):
    report = step_through(STEPPER, compile_program(tmp_path, "awkward.c", build))
    assert report.addresses > 9000
    check(report)


@pytest.mark.slow
@pytest.mark.unsanitized(reason="it would step through the sanitizer's own code")
def test_the_loader_and_our_own_code(tmp_path):
    subject = compile_program(tmp_path, "plugin.c", "gcc -O2 -g -shared -fPIC -DNAME=work")
    report = step_through(STEPPER, "--loader", UNSPOOL, "rules", subject)
    assert report.addresses > 10000
    assert report.faults == []


@pytest.mark.slow
def test_the_loader_and_libc_together_are_over_20000_addresses(tmp_path):
    report = step_through(STEPPER, "--loader", compile_program(tmp_path, "awkward.c"))
    assert report.addresses > 20000
    check(report)


@pytest.mark.slow
@pytest.mark.parametrize("build", ["gcc -O2", "gcc -O0", "clang -O2", "clang -O0"])
def test_code_with_no_table_is_read(tmp_path, build):
    program = compile_program(tmp_path, "awkward.c", f"{build} {NO_EH_FRAME}")
    report = step_through(STEPPER, program)
    faults = [(f.verdict, f.symbol) for f in report.faults if f.symbol not in WRONG_TABLES]
    assert faults == []
    assert report.exact_steps > 0.95 * report.steps


def test_the_listed_table_is_wrong_by_readelf():
    libc = library("libc.so.6")
    build_id = run("readelf", "-n", libc).stdout.split("Build ID: ")[1].split()[0]
    symbols = run("nm", "-S", f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    line = next(line for line in symbols.stdout.splitlines() if line.endswith(" __mpn_addmul_1"))
    start, size = (int(word, 16) for word in line.split()[:2])
    code = run("objdump", "-d", f"--start-address={start}", f"--stop-address={start + size}", libc)
    assert "push" in code.stdout
    assert readelf_rows(libc)[start, start + size] == {"cfa": "rsp+8", "ra": "[cfa-8]"}


def test_the_stepper_notices_a_wrong_table(tmp_path):
    program = compile_program(tmp_path, "wrong_table.c")
    assert {fault.symbol for fault in step_through(STEPPER, program, "1").faults} == {
        "two_epilogues"
    }
