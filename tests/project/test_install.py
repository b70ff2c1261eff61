"""The Debian package's files, and a build by FetchContent, each used outside the checkout."""

import os
import pty
import re
import shutil

import pytest
from help_text import commands_in_help, options_in_help
from recordings import need_source, script
from support import BUILD, PROGRAMS, ROOT, need, run, unavailable, unspool

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized(reason="it checks what is shipped")]
COMMANDS = commands_in_help()
CALLER = "main root\n"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    done = run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    assert "CMake Warning" not in done.stderr
    return next(folder.glob("unspool_*.deb"))


@pytest.fixture(scope="module")
def prefix(package):
    run("dpkg", "--extract", package, package.parent / "root")
    return package.parent / "root/usr"


def check_consumer(folder, *definitions):
    shutil.copytree(PROGRAMS / "consumer", folder / "source")
    run("cmake", "-G", "Ninja", "-S", folder / "source", "-B", folder / "build", *definitions)
    run("cmake", "--build", folder / "build")
    assert run(folder / "build/in_c").stdout == run(folder / "build/in_cpp").stdout == CALLER


def check_main_job(program, recording):
    assert run(program, "script", "-i", recording).stdout == script(recording).stdout != ""


def check_dependencies(package):
    """Debian names a library's package after its soname."""
    sources = [*(ROOT / "src").rglob("*.c"), *(ROOT / "cli").rglob("*.c")]
    text = "".join(path.read_text() for path in sources)
    loaded = re.findall(r'(?:dlopen\(|_FILE )"(lib\w+)\.so\.(\d+)"', text)
    named = run("dpkg", "--field", package, "Depends", "Recommends").stdout.replace(",", "").split()
    assert len(loaded) >= 5 and {"libzstd1", *map("".join, loaded)} <= set(named)


def check_exports(prefix):
    text = "".join(header.read_text() for header in (prefix / "include/unspool").iterdir())
    declared = set(re.findall(r"^UNSPOOL_API[^(]*?(\w+)\(", text, re.MULTILINE))
    library = next(prefix.glob("lib/**/libunspool.so"))
    listing = run("nm", "-D", "--defined-only", library).stdout
    assert set(re.findall(r" T (\w+)@@UNSPOOL_", listing)) == declared
    assert len(re.findall(r" [^A] ", listing)) == len(declared)
    assert re.search(r"SONAME +libunspool\.so\.\d+\n", run("objdump", "-p", library).stdout)


def check_recording(folder):
    def summary(*words):
        return run("unspool", "record", "-o-", "--format=folded", *words, cwd=folder).stderr

    assert "peak-bytes" in summary("--alloc", "--alloc-interval=1", "ls")
    need_source("bpf")
    waits = summary("--source=bpf", "--wall", "sleep", "0.1")
    assert "sampled through BPF" in waits and "over all threads" in waits


def check_pkg_config(prefix, folder):
    description = next(prefix.glob("lib/**/unspool.pc"))
    flags = run("pkg-config", "--cflags", "--libs", "--static", description).stdout
    static = flags.replace("-lunspool", "-l:libunspool.a").split()
    run("cc", PROGRAMS / "consumer/caller.c", *static, "-o", folder / "static")
    assert run(folder / "static").stdout == CALLER
    for example in ("offline.c", "crash_handler.c"):
        run("cc", next(prefix.rglob(example)), *static, "-o", folder / "example")


def check_crash_library(prefix):
    library = next(prefix.glob("lib/**/unspool/libunspool-crash.so"))
    assert f"=> {library.parent}/../libunspool.so" in run("ldd", library).stdout
    done = run("sh", "-c", "kill -ABRT $$", status=-6, env={"LD_PRELOAD": str(library)})
    assert "crashed: SIGABRT\n  #0 " in done.stderr


def check_man_pages(prefix):
    def read(name):
        done = run("man", "--warnings", "-E", "ascii", "-M", prefix / "share/man", name)
        assert done.stderr == ""
        return done.stdout

    assert re.findall(r"unspool-(\w+)\(1\)", read("unspool")) == COMMANDS
    assert "3 for a regression" in " ".join(read("unspool-diff").split())
    for command in COMMANDS:
        words = unspool(command, "--help").stdout.split()[1:]
        assert set(words) <= set(read(f"unspool-{command}").split())


def check_unit(package, prefix):
    """It runs a command that exists, and nothing in the package enables or starts it."""
    unit = (prefix / "lib/systemd/system/unspool-agent.service").read_text()
    program, *arguments = re.search(r"(?m)^ExecStart=(.*) \$OPTIONS$", unit)[1].split()
    run(prefix / "bin" / program, *arguments, "--help")
    assert ".wants" not in run("dpkg", "--contents", package).stdout
    assert "systemctl" not in run("dpkg", "--info", package, "postinst", status=None).stdout


def check_bash(prefix):
    def complete(*words):
        line = (
            'source "$0"; COMP_WORDS=(unspool "$@"); COMP_CWORD=$#; _unspool unspool "${!#}";'
            ' echo "${COMPREPLY[*]}"'
        )
        completion = prefix / "share/bash-completion/completions/unspool"
        return run("bash", "-c", line, completion, *words).stdout.split()

    assert complete("") == [*COMMANDS, "--help", "--version"]
    assert complete("script", "--no") == ["--no-inline"]
    assert complete("record", "--", "ls", "--no") == []
    for command in COMMANDS:
        assert set(complete(command, "-")) == options_in_help(command)


def check_zsh(prefix):
    """Types into a real shell, in which `unspool` only repeats its arguments."""
    typed = (
        f"fpath=({prefix}/share/zsh/vendor-completions $fpath); autoload compinit; compinit -uD\n"
        'unspool() { [[ $* == *--help ]] && command unspool "$@" || echo "<$*>"; }\n'
        "unspool scr\t--no-in\t\nexit\n"
    )
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    assert "<script --no-inline>" in run("zsh", "-fi", stdin=terminal, timeout=60).stdout
    os.close(keyboard)
    os.close(terminal)


def test_the_debian_package(package, prefix, plain_recording, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=":")
    check_dependencies(package)
    assert need("unspool") == str(prefix / "bin/unspool")
    check_main_job("unspool", plain_recording)
    check_exports(prefix)
    check_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_pkg_config(prefix, tmp_path)
    check_crash_library(prefix)
    check_man_pages(prefix)
    check_unit(package, prefix)
    check_bash(prefix)
    check_zsh(prefix)
    check_recording(tmp_path)


def test_fetch_content(plain_recording, tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD", status=None)
    if commit.returncode:
        unavailable("the source is not a git checkout")
    source = [f"-DREPOSITORY={ROOT.as_uri()}", f"-DCOMMIT={commit.stdout.strip()}"]
    check_consumer(tmp_path, *source, "-DUNSPOOL_BUILD_PROGRAM=ON")
    check_main_job(tmp_path / "build/_deps/unspool-build/unspool", plain_recording)
