"""Running the programs of tests/programs/java on each JDK, and judging their stacks."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from store import built_once
from support import PROGRAMS, ROOT, need, run, unavailable

SOURCES = PROGRAMS / "java"
VERSIONS = [17, 21, 25]
SMALL = ["-Xmx32m", "-XX:CompressedClassSpaceSize=16m", "-XX:ReservedCodeCacheSize=16m"]
STALE = "[may be stale]"


def jdk(version):
    """The folder of Debian's JDK, or of one that scripts/setup has installed."""
    folders = [ROOT / f"build/tools/jdk-{version}/lib/jvm"]
    folders += sorted(Path("/usr/lib/jvm").glob(f"java-{version}-openjdk-*"))
    found = [folder for folder in folders if (folder / "bin/javac").exists()]
    return found[0] if found else unavailable(f"JDK {version} is not installed")


def build_programs(folder):
    home = jdk(VERSIONS[0])
    quick = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    run(home / "bin/javac", *quick, "-encoding", "UTF-8", "-d", folder, *SOURCES.glob("*.java"))
    headers = [f"-I{home}/include", f"-I{home}/include/linux"]
    library = folder / "libthrough_c.so"
    run(
        need("gcc"),
        "-O2",
        "-g",
        "-shared",
        "-fPIC",
        *headers,
        SOURCES / "through_c.c",
        "-o",
        library,
    )


def java_command(version, program, *arguments, flags=(), folder=None):
    folder = folder or built_once(build_programs)
    java = [jdk(version) / "bin/java", *SMALL, "-XX:+UseG1GC", *flags]
    if version > 21:
        java.append("--enable-native-access=ALL-UNNAMED")
    return [*java, "-cp", folder, program, folder / "libthrough_c.so", *map(str, arguments)]


# ---- Samples of Chains.java ----

CHAINS = (SOURCES / "Chains.java").read_text().splitlines()
CALLEES = {
    number: line.split("// calls ")[1].split()
    for number, line in enumerate(CHAINS, 1)
    if "// calls " in line
}
NATIVE_CALLEES = {"Chains.throughC": ["fromC"]}


def lines_of_methods():
    """By each method's own name, the lines that methods of that name span."""
    spans = {}
    for first, line in enumerate(CHAINS, 1):
        if match := re.match(r"( +)(?:static|public|Runnable) .*?(\w+)\(.*\{$", line):
            last = CHAINS.index(f"{match[1]}}}", first) + 1
            spans.setdefault(match[2], set()).update(range(first, last + 1))
    return spans


LINES = lines_of_methods()


def fault_of(sources, is_whole):
    """What cannot be so in a stack's functions and lines, which begin at the root; or None."""
    own = [source for source in sources if source.file == "Chains.java"]
    if is_whole and own and own[0].function not in ("Chains.main", "Chains.<clinit>"):
        return f"{own[0].function} is outermost"
    for source in own:
        lines = LINES.get(source.function.rsplit(".")[-1])
        if source.line and lines and source.line not in lines:
            return f"{source.function} has no line {source.line}"
    for caller, callee in pairwise(own):
        callees = NATIVE_CALLEES.get(caller.function) or CALLEES.get(caller.line, [])
        if not callee.function.endswith(("<init>", *callees)):
            return f"{caller.function}:{caller.line} does not call {callee.function}"
    return None


def sources_of(sample):
    return [source for frame in sample.frames for source in frame.sources][::-1]


def is_java(sample):
    """Whether it is in generated code, or has come from there."""
    return any(frame.module == "[java]" or "/perf-" in frame.module for frame in sample.frames)


def judge(samples):
    """Counts the Java stacks that are exact, and those that say that they may not be."""
    verdicts = Counter()
    for sample in filter(is_java, samples):
        sources = sources_of(sample)
        is_whole = sample.end == "root"
        if any(source.function == STALE for source in sources):
            verdicts["doubted"] += 1
        else:
            verdicts[fault_of(sources, is_whole) or ("exact" if is_whole else "short")] += 1
    return verdicts
