"""The child of a fork that came while another thread held a lock."""

import re

import pytest
from recordings import ROOT_FRAMES
from support import BUILD, PROGRAMS, ROOT, run

SHARED = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lunspool"]
STATIC = [BUILD / "src/libunspool.a", "-ldeflate", "-lzstd", "-llzma"]


@pytest.mark.unsanitized(reason="it links the library without a sanitizer")
@pytest.mark.parametrize(
    ("busy_with", "linking"),
    [
        ("naming", SHARED),
        ("loader", SHARED),
        ("loader", ["-no-pie", *SHARED]),
        ("loader", ["-static", *STATIC]),
    ],
)
def test_the_child_can_refresh_and_name_its_frames(tmp_path, busy_with, linking):
    program = tmp_path / "program"
    run("gcc", f"-I{ROOT}/include", PROGRAMS / "forks_while_busy.c", *linking, "-o", program)
    for threads in [], ["with a thread"]:
        printed = run(program, busy_with, *threads).stdout
        names = [re.sub(r"@.*|_impl$", "", name) for name in printed.split()]
        assert names == ["main", "run_child", *ROOT_FRAMES]
