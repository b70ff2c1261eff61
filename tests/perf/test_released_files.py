"""What each release stored, as stored/remake-release-recordings made it, opens whole."""

import pytest
from recordings import script
from support import ROOT, run, unspool

pytestmark = pytest.mark.portable


@pytest.fixture(scope="module", params=["1.0.0"])
def release(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("release")
    run("tar", "-xf", ROOT / f"tests/stored/release-{request.param}.tar.xz", "-C", folder)
    run("tar", "-xf", ROOT / "tests/stored/arm.tar.xz", "-C", folder, "./symfs")
    run("tar", "-xf", ROOT / "examples/demo/recording.tar.xz", "-C", folder / "symfs", "primes")
    return folder


@pytest.mark.parametrize("name", ["recorded", "signal", "cut"])
def test_it_reads_as_it_did_and_survives_being_stored_again(release, name, tmp_path):
    symfs, again = ["--symfs", release / "symfs"], tmp_path / "again.data"
    unspool("export", "-i", release / f"{name}.data", *symfs, "-o", again)
    for path in (release / f"{name}.data", again):
        done = script(path, *symfs, "--show-task-events")
        assert done.stdout == (release / f"{name}.txt").read_text()
        assert "warning" not in done.stderr
        stacks = unspool("export", "-i", path, *symfs, "-o-").stdout
        assert stacks == (release / f"{name}.folded").read_text()
