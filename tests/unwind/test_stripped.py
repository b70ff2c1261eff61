"""A stripped binary gets the rules of its unstripped build, or none, at every instruction."""

from pathlib import Path

import pytest
from rule_comparison import compare_rules
from support import compile_program, run

AARCH64, ARM = "aarch64-linux-gnu", "arm-linux-gnueabihf"
TABLES = ["-R", ".ARM.exidx", "-R", ".eh_frame", "-R", ".eh_frame_hdr"]


def compare_with_stripped(folder, binary, removed=()):
    stripped = folder / "stripped"
    run("llvm-objcopy", "--strip-all", *removed, binary, stripped)
    return compare_rules(stripped, binary)


@pytest.mark.parametrize("removed", [[], TABLES], ids=["tables", "no tables"])
@pytest.mark.parametrize(
    "compiler",
    [
        f"clang --target={AARCH64} -fuse-ld=lld",
        f"clang --target={ARM} -fuse-ld=lld -mthumb",
        f"clang --target={ARM} -fuse-ld=lld -marm",
        f"{AARCH64}-gcc",
        f"{ARM}-gcc -mthumb",
        f"{ARM}-gcc -marm",
    ],
)
def test_functions_that_never_return(tmp_path, compiler, removed):
    flags = "-O2 -g -funwind-tables -fPIC -shared -nostartfiles"
    library = compile_program(tmp_path, "dead_ends.c", f"{compiler} {flags}")
    result = compare_with_stripped(tmp_path, library, removed)
    assert result.wrong == []
    assert len(result.same) > 150
    assert len(result.short) < (0.25 if removed else 0.05) * len(result.same)


@pytest.mark.parametrize("objcopy", ["objcopy", "llvm-objcopy"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_header_that_outlived_its_table_is_ignored(tmp_path, linker, objcopy):
    """bun is shipped so."""
    build = f"clang -O2 -g -fPIC -shared -nostartfiles -fuse-ld={linker}"
    library = compile_program(tmp_path, "dead_ends.c", build)
    run(objcopy, "-R", ".eh_frame", library, tmp_path / "header")
    run(objcopy, *TABLES, library, tmp_path / "none")
    with_header, with_none = (compare_rules(tmp_path / n, library) for n in ("header", "none"))
    assert with_header.wrong == []
    assert len(with_header.same) == len(with_none.same) > 150


@pytest.mark.slow
def test_a_thumb_library_that_debian_ships(tmp_path):
    """The sanitizer has its symbols and .debug_frame, and is full of checks that never return."""
    library = Path(run(f"{ARM}-gcc", "-print-file-name=libubsan.so").stdout.strip())
    result = compare_with_stripped(tmp_path, library)
    # The table of its own clone describes the parent even where only the new thread runs.
    differing = {("internal_clone" in at.function, rule.get("end")) for at, rule, _ in result.wrong}
    assert differing <= {(True, "root")}
    assert len(result.same) > 50000
    assert len(result.short) < 0.005 * len(result.same)
