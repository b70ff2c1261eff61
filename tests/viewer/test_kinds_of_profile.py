"""The page of each kind of profile, from real recordings, in Chromium and in Firefox."""

import json
import re

import pytest
from perf_data import Recording
from recordings import need_sampling
from support import compile_program, run, symbol_address, unspool

pytestmark = pytest.mark.slow

# Scrolls through the table, as only the rows near its window exist.
EVERY_ROW = """(async () => {
  const rows = [], scroller = functions.parentElement;
  for (let top = 0; top < scroller.scrollHeight; top += 500) {
    scroller.scrollTop = top;
    scroller.dispatchEvent(new Event("scroll"));
    for (const row of functions.tBodies[0].rows)
      rows[row.ariaRowIndex - 2] = [...row.cells].map((cell) => cell.title);
  }
  return rows;
})()"""


def record(folder, *words):
    need_sampling()
    unspool("record", "-o", folder / "made.data", *words)
    return folder / "made.data"


def page_of(recording, *options):
    unspool("export", "-i", recording, "-o", recording.with_suffix(".html"), *options)
    return recording.with_suffix(".html")


def report(recording, *options):
    return json.loads(unspool("report", "--json", "-i", recording, *options).stdout)


def hue(color):
    red, green, blue, _ = color
    if blue > max(red, green):
        return "violet" if red > green else "blue"
    return "yellow" if green > 0.85 * red else "red"


def test_self_and_total_are_those_of_report(viewer, tmp_path, subject):
    """The shell and its tools are stripped, and the subject has inlined functions."""
    recording = record(tmp_path, "sh", "-c", f"{subject} plain; seq 100000 | sort -r | cksum")
    viewer.open(page_of(recording, "--weight=count"))
    shown = [
        (name, module, *(int(re.sub(r"\D", "", weight)) for weight in weights))
        for *weights, name, module in viewer.tab.evaluate(EVERY_ROW)
    ]
    expected = [
        (row["name"], (row["module"] or "").rpartition("/")[2], row["self"], row["total"])
        for row in report(recording, "--weight=count")["rows"]
        if row["self"] or not re.match(r"\[(cut: |no user stack|joined)", row["name"])
    ]
    assert sorted(shown) == sorted(expected) and len(shown) > 5


def test_a_line_number_is_never_clipped(viewer, tmp_path):
    source, program = tmp_path / f"{'long_' * 12}name.c", tmp_path / "a"
    source.write_text("\n" * 123455 + "int main(void) { return 0; }\n")
    run("gcc", "-g", "-static", "-nostdlib", "-Wl,-emain", source, "-o", program)
    made = Recording()
    made.map(0x400000, 0x2000, program)
    made.sample(symbol_address(program, "main"))
    viewer.open(page_of(made.save(tmp_path)))
    assert viewer.rows("#lines")[0][2:] == [f"{source.name}:123456", "int main(void) { return 0; }"]
    whole = "[e.textContent, e.scrollWidth <= e.clientWidth]"
    assert viewer.one("#lines .tail", whole) == [":123456", True]
    source.unlink()
    viewer.open(page_of(made.save(tmp_path)))
    assert viewer.rows("#lines")[0][3] == "source not available"
    assert viewer.is_in_sight("#lines .tail")


@pytest.fixture(scope="module")
def sleeper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sleeper")
    program = compile_program(folder, "waits.c", "gcc -O2 -pthread")
    return record(folder, "--wall", program, "long_sleep")


def test_thread_states_are_coloured_and_filtered(viewer, sleeper):
    viewer.open(page_of(sleeper))
    assert viewer.texts("#legend li") == ["Running", "Runnable", "Blocked"]
    assert hue(viewer.color(0.99, 0)) == "blue" and viewer.text("#status").endswith("% blocked")
    for button in (1, 2):
        viewer.click(f"#states :nth-child({button})")
    blocked = report(sleeper, "--state=blocked")
    assert viewer.text("#summary").startswith(f"{blocked['samples']} sample")
    assert viewer.text("#status").endswith("100.0% · 100.0% blocked")
    viewer.pick("#color", "Colour by code")
    assert "User" in viewer.texts("#legend li")
    viewer.click("#states :nth-child(3)")
    viewer.click("#show-all")
    assert viewer.each("#states button", "e.ariaPressed") == ["true"] * 3


def test_a_wait_is_spread_over_its_time(viewer, sleeper):
    viewer.open(page_of(sleeper), "states=blocked")
    viewer.search("long_sleep")
    viewer.press("f", on="#flame")
    height = "[...e.getContext('2d').getImageData(0, 40, e.width, 1).data]"
    painted = [x for x, alpha in enumerate(viewer.one("#timeline", height)[3::4]) if alpha]
    width = viewer.bounds("#timeline")["width"]
    ticks = viewer.each("#axis span", "[e.textContent, parseFloat(e.style.left)]")
    (number, unit), share = ticks[1][0].split(), ticks[1][1] / 100
    duration = float(number) * {"s": 10**6, "ms": 10**3}[unit] / share
    assert (painted[-1] - painted[0]) / width * duration > 150_000  # It sleeps for 300 ms.
    middle = round(painted[len(painted) // 2] / width * duration)
    fragment = viewer.tab.evaluate("location.hash")[1:]
    viewer.open(sleeper.with_suffix(".html"), f"{fragment}&range={middle}-{middle + 20_000}")
    assert viewer.text("#summary").endswith("· 20.0 ms of wall")


def test_the_events_of_allocations_and_the_heap(viewer, tmp_path):
    program = compile_program(tmp_path, "heap/phases.c", "gcc -O0")
    viewer.open(page_of(record(tmp_path, "--alloc", "--alloc-interval=1", program)))
    expected = {
        "alloc-bytes": ("14.0 MiB of alloc-bytes", {"borrow": "12.0 MiB", "keep": "2.00 MiB"}),
        "alloc-count": ("3 allocations", {"borrow": "2 allocations", "keep": "1 allocation"}),
        "live-bytes": ("2.00 MiB of live-bytes", {"keep": "2.00 MiB"}),
        "peak-bytes": ("8.00 MiB of peak-bytes", {"borrow": "6.00 MiB", "keep": "2.00 MiB"}),
    }
    assert viewer.texts("#events option") == list(expected)
    for event, (summary, totals) in expected.items():
        viewer.pick("#events", event)
        rows = viewer.tab.evaluate(EVERY_ROW)
        assert viewer.text("#summary").endswith(summary)
        assert {row[2]: row[1] for row in rows if row[2] in ("borrow", "keep")} == totals
    assert viewer.text("#heap") == "Heap, peak 8.00 MiB"
    top = "e.getContext('2d').getImageData(0, 3, e.width, 1).data.join()"
    assert "37,99,201,255" in viewer.one("#timeline", top)


def test_a_difference_has_the_functions_of_both_profiles(viewer, tmp_path):
    old, new, page = tmp_path / "old.folded", tmp_path / "new.folded", tmp_path / "diff.html"
    old.write_text("main;steady 400\nmain;grows 100\nmain;shrinks 300\nmain;gone 200\n")
    new.write_text("main;steady 400\nmain;grows 1000\nmain;shrinks 200\nmain;fresh 400\n")
    unspool("diff", "-o", page, old, new)
    viewer.open(page, "tab=source")  # A difference has no source, but a link may be older.
    assert viewer.is_in_sight("#callers-panel")
    assert viewer.text("#summary").endswith("(+100.0%)")
    assert [row[:5] for row in viewer.rows()] == [
        ["+900", "+900", "100", "1,000", "grows"],
        ["+400", "+400", "none", "400", "fresh"],
        ["\u2212200", "\u2212200", "200", "none", "gone"],
        ["\u2212100", "\u2212100", "300", "200", "shrinks"],
        ["", "+1,000", "1,000", "2,000", "main"],
        ["", "", "400", "400", "steady"],
    ]
    steady = 0.6 if viewer.tooltip(0.6, 2).startswith("steady\nno change") else 0.8
    assert [hue(viewer.color(share, 2)) for share in (0.25, 0.95)] == ["red", "blue"]
    assert len(set(viewer.color(steady, 2)[:3])) == 1
    viewer.pick("#color", "Change in share")
    assert hue(viewer.color(steady, 2)) == "blue"
    assert viewer.tooltip(steady, 2).startswith("steady\n\u221220.0%")
    assert viewer.search("gone")[1] == "1 name matches as text, only in the old profile"
    viewer.click("#next")
    assert viewer.one("#events", "e.selectedOptions[0].text") == "Widths of old"
    assert viewer.text("#status").startswith("gone — \u221220.0%")
    assert [row[:2] for row in viewer.rows("#callers")] == [["\u221220.0%", "main"]]


def test_pythons_frames_have_their_colour_and_source(viewer, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "def add_up():\n    for i in range(1_500_000): i += i\n"
        # A busy recorder may take any time to find the interpreter.
        f"while b'add_up' not in open('{tmp_path}/made.data', 'rb').read(): add_up()\nadd_up()\n"
    )
    viewer.open(page_of(record(tmp_path, "/usr/bin/python3", "-S", script)))
    viewer.search("add_up")
    viewer.press("f", on="#flame")
    assert "[python]" in viewer.tooltip(0.5, 1) and hue(viewer.color(0.5, 1)) == "violet"
    assert "Language" in viewer.texts("#legend li")
    assert viewer.rows("#lines")[0][2:] == ["job.py:2", "for i in range(1_500_000): i += i"]
