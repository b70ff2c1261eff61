"""The fingerprints in a stored recording, as stored/remake-fingerprints made it, stay valid."""

import pytest
from support import ROOT, run, unspool

pytestmark = [pytest.mark.portable, pytest.mark.parametrize("name", ["small", "large"])]


@pytest.fixture
def folder(tmp_path):
    """The recorded paths lie in the working folder."""
    run("tar", "-xf", ROOT / "tests/stored/fingerprints.tar.xz", "-C", tmp_path)
    return tmp_path


def export(folder, name, *options):
    return unspool("export", "-i", f"{name}.data", *options, "-o-", cwd=folder)


def replace_in(path, old, new):
    contents = path.read_bytes()
    assert contents.count(old) == 1
    path.write_bytes(contents.replace(old, new))


def test_the_recorded_path_needs_the_same_file(folder, name):
    done = export(folder, name)
    assert f"{name};_start;spin " in done.stdout
    assert "not the file" not in done.stderr
    replace_in(folder / name, b"spin\0", b"span\0")
    done = export(folder, name)
    assert "spin" not in done.stdout and "span" not in done.stdout
    assert "it is not the file that was recorded" in done.stderr


def test_another_folder_needs_the_same_code(folder, name):
    (folder / "symfs").mkdir()
    moved = (folder / name).rename(folder / "symfs" / name)
    replace_in(moved, b"spin\0", b"span\0")
    assert f"{name};_start;span " in export(folder, name, "--symfs", "symfs").stdout
    syscall, nops = b"\x0f\x05\x90", b"\x90\x90\x90"
    replace_in(moved, syscall, nops)
    done = export(folder, name, "--symfs", "symfs")
    assert "span" not in done.stdout
    assert "its code is not what was recorded" in done.stderr
