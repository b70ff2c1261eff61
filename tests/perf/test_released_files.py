"""What each release stored, as stored/remake-release-recordings made it, opens whole."""

import pytest
from recordings import script
from stored_data import without_final_logs
from support import ROOT, run, unspool

pytestmark = pytest.mark.portable

# What a release printed, and what is right. 1.0.0 left signal trampolines without a name.
CORRECTIONS = {
    " 562f [unknown] (/thumb)": " 562f __default_sa_restorer+0x0 (/thumb)",
    ";[thumb];handler;": ";__default_sa_restorer;handler;",
    " 7bb [unknown] ([vdso])": " 7bb __kernel_rt_sigreturn+0x0 ([vdso])",
    ";[vdso];runtime.sigtramp;": ";__kernel_rt_sigreturn;runtime.sigtramp;",
}


def corrected(path):
    text = path.read_text()
    for old, new in CORRECTIONS.items():
        text = text.replace(old, new)
    return text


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
        assert done.stdout == corrected(release / f"{name}.txt")
        assert "warning" not in done.stderr
        stacks = unspool("export", "-i", path, *symfs, "-o-").stdout
        assert stacks == corrected(release / f"{name}.folded")


def test_continuations_and_stored_names(tmp_path):
    run("tar", "-xf", ROOT / "tests/stored/notes.tar.xz", "-C", tmp_path)
    path, again = tmp_path / "notes.data", tmp_path / "again.data"
    unspool("export", "-i", path, "-o", again)
    for each in (path, again, without_final_logs(path)):
        assert script(each, "-F", "+srcline").stdout == (tmp_path / "notes.txt").read_text()
