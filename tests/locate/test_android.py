"""A library as Android ships it: inside an APK, with only MiniDebugInfo."""

import pytest
from android import MEMBER, keep_only_mini_debug_info, make_apk
from recordings import ROOT_FRAMES, parse, record, script, stacks_ending_in, whole_share
from support import compile_program, symbol_address, unspool

pytestmark = pytest.mark.portable

BUILD = (
    "clang --target=x86_64-linux-android29 -fuse-ld=lld -DLIBRARY -O2 -g -fPIC -shared -nostdlib"
    " -fno-asynchronous-unwind-tables -fno-unwind-tables -Wl,--no-rosegment,-Bsymbolic"
)


@pytest.fixture
def library(tmp_path):
    return compile_program(tmp_path, "in_apk.c", BUILD, "libsubject.so")


@pytest.mark.parametrize(
    "function, callers", [("work", ROOT_FRAMES), ("__start_thread", ["__start_thread"])]
)
def test_a_recording(tmp_path, library, function, callers):
    apk, offset = make_apk(keep_only_mini_debug_info(library))
    loader = compile_program(tmp_path, "in_apk.c")
    done = script(
        record(tmp_path, loader, apk, offset, symbol_address(library, function)), "--no-inline"
    )
    [stack] = stacks_ending_in(parse(done.stdout))
    assert [name for name in stack if name != "work"] == ["leaf", "inner", *callers]
    assert whole_share(done.stderr) >= 99


def test_a_member_is_named_as_simpleperf_names_it(library):
    apk, _ = make_apk(keep_only_mini_debug_info(library))
    address = hex(symbol_address(library, "inner"))
    assert "debug_frame" in unspool("rules", f"{apk}!/{MEMBER}", address).stdout
    assert unspool("addr2line", "-f", "-e", f"{apk}!/{MEMBER}", address).stdout.startswith(
        "inner\n"
    )


@pytest.mark.parametrize(
    "member, cause",
    [("!/classes.dex", "it is compressed"), ("!/none.so", "no such member"), ("", "name a member")],
)
def test_a_member_that_cannot_be_used(library, member, cause):
    apk, _ = make_apk(library)
    message = unspool("rules", f"{apk}{member}", status=1).stderr
    assert str(apk) in message
    assert cause in message
