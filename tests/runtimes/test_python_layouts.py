"""Our tables of CPython's structs, and our reading of its own, against each version's headers."""

import pytest
from pythons import VERSIONS, headers_of, python
from support import BUILD, PROGRAMS, run


def fields_in(done):
    """A field that a version lacks is 0 for us, and absent from the headers."""
    return {line for line in done.stdout.splitlines() if not line.endswith(" 0")}


@pytest.mark.parametrize("version", VERSIONS)
def test_every_offset_is_that_of_the_headers(tmp_path, version):
    headers = headers_of(version)
    includes = [f"-I{headers}", f"-I{headers}/internal/mimalloc"]
    run("gcc", *includes, PROGRAMS / "python/layout.c", "-o", tmp_path / "layout")
    expected = fields_in(run(tmp_path / "layout"))
    assert len(expected) > 20
    ours = run(BUILD / "tests/tools/python_layout/python_layout", python(version))
    assert fields_in(ours) == expected
