"""The library with parts switched off, or for another system."""

import re

import pytest
from support import BUILD, PROGRAMS, ROOT, run

FORMATS = {"ELF": "ELF", "MACHO": "Mach-O", "PE": "PE", "WASM": "WebAssembly"}
ALL_BUT_ELF_X86_64 = "MACHO PE WASM AARCH64 X86 ARM RECORDING ZLIB ZSTD XZ"
LINKING = {
    "ELF": "--target=x86_64-linux-gnu -shared",
    "MACHO": "--target=arm64-apple-macos11 -shared",
    "PE": "--target=x86_64-pc-windows-msvc -Wl,/entry:start,/subsystem:console",
    "WASM": "--target=wasm32 -Wl,--no-entry",
}


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    """One of each format, named after its option."""
    folder = tmp_path_factory.mktemp("formats")
    for option, flags in LINKING.items():
        words = [*flags.split(), "-fuse-ld=lld", "-nostdlib", "-xc", "-", "-o", f"{option}.bin"]
        run("clang-19", *words, input="void start(void) {}", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    return f"{ROOT}/tests/tools/share-objects;{tmp_path_factory.mktemp('objects')}"


@pytest.mark.slow
@pytest.mark.parametrize("switched_off", ["MACHO", "PE", ALL_BUT_ELF_X86_64])
@pytest.mark.unsanitized(reason="it runs a build of its own")
def test_a_smaller_library_builds_and_refuses_what_it_lacks(
    tmp_path, binaries, launcher, switched_off
):
    lacking = switched_off.split()
    options = [f"-DUNSPOOL_WITH_{option}=OFF" for option in lacking]
    quickly = ["-GNinja", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O0 -pipe"]
    quickly.append(f"-DCMAKE_C_COMPILER_LAUNCHER={launcher}")
    run("cmake", "-S", ROOT, "-B", tmp_path, "-DUNSPOOL_WERROR=ON", *quickly, *options)
    run("cmake", "--build", tmp_path, "--target", "unspool_shared")
    # Linking a program shows that the library has all that it refers to.
    library = [f"-L{tmp_path}/src", f"-Wl,-rpath,{tmp_path}/src", "-lunspool"]
    program = tmp_path / "open_modules"
    run("gcc", "-I", ROOT / "include", PROGRAMS / "open_modules.c", *library, "-o", program)

    said = run(program, *(f"{option}.bin" for option in FORMATS), cwd=binaries).stdout
    assert said.splitlines() == [
        f"unsupported: {option}.bin: this build cannot read {name} files, "
        f"as UNSPOOL_WITH_{option} was off"
        if option in lacking
        else "read"
        for option, name in FORMATS.items()
    ]


def test_the_offline_library_calls_only_what_macos_has():
    """docs/macos.md has the real check, which needs Apple's headers."""
    headers = """ctype dirent dlfcn fcntl fnmatch inttypes math poll pthread sched signal stdio
        stdlib string strings sys/mman sys/resource sys/stat sys/statvfs sys/utsname time unistd"""
    source = "".join(f"#include <{header}.h>\n" for header in headers.split())
    posix = run("gcc", "-std=c11", "-D_XOPEN_SOURCE=700", "-E", "-xc", "-", input=source).stdout
    on_macos = {
        *re.findall(r"(\w+) \(", posix),
        "asprintf",
        "vasprintf",
        "memmem",
        "madvise",
        "mkostemp",
        "bcmp",
    }

    objects = BUILD / "src/CMakeFiles/unspool_objects.dir"
    sources = [path.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*.c")]
    portable = [
        f"{s}.o"
        for s in sources
        if not {"linux", "windows", "sampler", "self", "crash"} & {*s.parts}
    ]
    called = re.findall(r" U ([a-z]\w+?)(?:64)?\n", run("nm", "-u", *portable, cwd=objects).stdout)
    others = r"(us|unspool|libdeflate|lzma|tep|trace_seq)_"
    beyond = {name for name in called if name not in on_macos and not re.match(others, name)}
    behind_an_if = {"getauxval", "sched_getaffinity", "statx", "syscall"}
    assert beyond == behind_an_if


@pytest.mark.slow
@pytest.mark.unsanitized(reason="it configures a build of its own")
def test_without_clang_bpf_is_left_out_and_the_build_says_so(tmp_path):
    options = ["-GNinja", "-DUNSPOOL_BPF_COMPILER=OFF", "-DUNSPOOL_BUILD_PROGRAM=OFF"]
    said = run("cmake", "-S", ROOT, "-B", tmp_path, *options).stderr
    assert re.search(r"BPF is left out.*Install\s+clang", said, re.S)
    rules = (tmp_path / "build.ninja").read_text()
    assert "sampler/sampler.c.o" in rules and "sampler/bpf/source.c.o" not in rules
