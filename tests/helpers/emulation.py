"""Programs for macOS and Windows that need no system, checked at every instruction by Unicorn."""

from collections import Counter, namedtuple

from stepping import PARSER_FLAGS, PARSER_SOURCES, step_through
from store import built_once
from support import BUILD, PROGRAMS, compile_program, run, unavailable

EMULATE = BUILD / "tests/tools/emulate/emulate"
FREESTANDING = PROGRAMS / "freestanding"

Target = namedtuple("Target", "compiler linker suffix")
Counts = namedtuple("Counts", "addresses exact short guess wrong steps exact_steps")


def macos(arch):
    return Target(
        f"--target={arch}-apple-macos11 -fno-stack-check -fno-asynchronous-unwind-tables",
        f"ld64.lld-19 -arch {arch} -platform_version macos 11.0 11.0 -e _entry",
        "",
    )


def windows(arch, machine):
    return Target(
        f"--target={arch}-pc-windows-msvc -mno-stack-arg-probe -gcodeview -gline-tables-only",
        f"lld-link-19 /machine:{machine} /nodefaultlib /entry:entry /subsystem:console /debug"
        " /pdbaltpath:%_PDB% /Brepro /safeseh:no /alternatename:_fltused=entry"
        " /alternatename:__fltused=_entry",
        ".exe",
    )


MACOS_ARM64, MACOS_ARM64E, MACOS_X86_64 = macos("arm64"), macos("arm64e"), macos("x86_64")
WINDOWS_X86_64 = windows("x86_64", "x64")
WINDOWS_ARM64 = windows("aarch64", "arm64")
WINDOWS_X86 = windows("i686", "x86")

LEVELS = [f"-O{level} -f{keep}omit-frame-pointer" for keep in ("no-", "") for level in "02s"]


def compile_object(folder, target, source, *flags):
    """`source` is a path, or a name in tests/programs/freestanding."""
    source = FREESTANDING / source
    output = folder / f"{source.parent.name}-{source.stem}.o"
    common = f"{target.compiler} -ffreestanding -funwind-tables -fno-stack-protector"
    run("clang-19", *common.split(), *flags, "-c", source, "-o", output)
    return output


def link(program, target, *arguments):
    """Its entry point is `int entry(const void *input, size_t size)`. A PE gets a PDB beside it."""
    program = program.with_name(program.name + target.suffix)
    output = [f"/out:{program}"] if target.suffix else ["-o", program]
    run(*target.linker.split(), *arguments, *output)
    return program


def build_program(folder, target, flags, *sources):
    """A program named after its first source. By default it has every awkward kind of frame."""
    folder.mkdir(exist_ok=True)
    sources = sources or ["frames.c"]
    objects = [compile_object(folder, target, source, *flags.split()) for source in sources]
    return link(folder / (FREESTANDING / sources[0]).stem, target, *objects)


def compile_parsers(folder, target, flags, turn):
    (folder / "include").mkdir(parents=True)
    for header in ("ctype", "errno", "inttypes", "pthread", "stdio", "stdlib", "string", "strings"):
        (folder / f"include/{header}.h").write_text("#include <stdint.h>\n#include <libc.h>\n")
    flags = [*flags.split(), *PARSER_FLAGS, "-w", "-U_WIN32", "-U__APPLE__", "-nostdlibinc"]
    flags += [f"-I{folder}/include", f"-I{FREESTANDING}", "-Wno-implicit", "-Wno-int-conversion"]
    # These need a system or are never reached, so what calls them is left unresolved.
    unused = {"posix", "linux", "file", "guard", "once", "jobs", "batch", "kallsyms"}
    unused |= {"aarch64", "arm", "thumb", "spare_heap", "call_check"}
    sources = [s for s in PARSER_SOURCES if unused.isdisjoint({s.stem, s.parent.name})]
    objects = [
        compile_object(folder, target, source, *LEVELS[(index + turn) % 6].split(), *flags)
        for index, source in enumerate(["libc.c", *sources])
    ]
    (folder / "objects").write_text("\n".join(map(str, objects)))


def build_parsers(folder, target, flags="", turn=0):
    """Our own parsers, whose files take the six LEVELS in turn: one build tries them all.

    Another `turn` gives each file another level. The program must be given parsers_input().
    """
    folder.mkdir(parents=True, exist_ok=True)
    objects = (built_once(compile_parsers, target, flags, turn) / "objects").read_text().split("\n")
    lenient = ["/force:unresolved"] if target.suffix else ["-undefined", "dynamic_lookup"]
    return link(folder / "parsers", target, *objects, *lenient)


def parsers_input(folder):
    """An ELF file with two versions of DWARF, part of whose code has no table."""
    bare = "clang-19 -O2 -gdwarf-4 -ffunction-sections -fPIC -c -fno-asynchronous-unwind-tables"
    bare = compile_program(folder, "freestanding/frames.c", bare, "bare.o")
    build = "gcc -O2 -g -shared -fPIC -nostartfiles -DNAME=work"
    run(*build.split(), PROGRAMS / "plugin.c", bare, "-o", folder / "input")
    return folder / "input"


def emulate(*arguments, **options):
    """The Report of `emulate [--sign] PROGRAM [INPUT]`."""
    if not EMULATE.exists():
        unavailable("this build has no emulator: it needs x86-64 and libunicorn-dev")
    return step_through(EMULATE, *arguments, **options)


def count(*reports):
    """Distinct addresses by their worst verdict. A `guess` was wrong, but labelled as one."""
    verdicts = Counter(fault.verdict for report in reports for fault in report.faults)
    addresses = sum(report.addresses for report in reports)
    return Counts(
        addresses,
        addresses - verdicts.total(),
        *(verdicts[verdict] for verdict in ("short", "guess", "wrong")),
        sum(report.steps for report in reports),
        sum(report.exact_steps for report in reports),
    )


def assert_exact(*reports):
    faults = [fault for report in reports for fault in report.faults]
    assert not faults, faults[:10]
    counts = count(*reports)
    assert counts.exact_steps == counts.steps
    print(counts)
    return counts
