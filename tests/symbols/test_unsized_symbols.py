"""A symbol with no size must not name the stripped functions that follow it."""

import pytest
from support import compile_program, run, symbol_address, unspool


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"])
def test_an_export_names_only_the_code_that_it_leads_to(tmp_path, compiler):
    """x264 exports such a function, with 225 KB of assembly after it."""
    library = compile_program(tmp_path, "unusual/unsized.S", f"{compiler} -shared -nostdlib")
    run("llvm-objcopy", "--strip-all", library, tmp_path / "stripped")
    thumb_bit = int(compiler.startswith("arm"))
    start, end = (symbol_address(library, name) & ~thumb_bit for name in ("exported", "private"))
    addresses = [hex(address) for address in range(start, end + 2)]

    def names(binary):
        return unspool("addr2line", "-f", "-e", binary, *addresses).stdout.splitlines()[::2]

    assert names(library) == ["exported"] * (end - start) + ["private"] * 2
    assert names(tmp_path / "stripped") == ["exported"] * (end - start) + ["??"] * 2
