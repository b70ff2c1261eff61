"""The page under the jobs that real profiles bring, in Chromium and in Firefox."""

import pytest
from viewer_page import CUT, DRAWN, NamedRecording
from waiting import wait_until

pytestmark = pytest.mark.slow

ARGUMENTS = ", ".join(["std::basic_string<char, std::allocator<char> >"] * 12)
INSERT, ERASE = (f"std::table<{ARGUMENTS}>::{end}" for end in ("insert", "erase"))
TWINS = [f"std::visit<{ARGUMENTS}, {number}>" for number in (1, 2)]
HARD_TO_REFUSE = "a" * 60 + "!"
CROWD = 2500


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """100 samples. The busiest thread is not its program's first."""
    made = NamedRecording()
    made.process(7, "server")
    made.thread(8, "worker")
    made.stack("main;parse;parse;move", 20)
    made.stack("main;parse", 10)
    made.stack("main;render;move", 10)
    made.stack(f"serve;{INSERT}", 25, tid=8)
    made.stack(f"serve;{ERASE}", 15, tid=8)
    made.stack(f"serve;{TWINS[0]};{TWINS[1]};{HARD_TO_REFUSE}", 5, tid=8)
    made.stack("sha256", 15, tid=8, end=CUT)
    return made.export(tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Half of the weight is in thousands of functions, each with a thread. Two needles are tiny."""
    made = NamedRecording()
    made.process(7, "crowd")
    for number in range(CROWD):
        made.thread(100 + number, "task")
    made.stack("main;zenith", CROWD - 3)
    made.stack("main;" + "deep;" * 80 + "needle", 2)
    made.stack("main;shallow;needle")
    for number in range(CROWD):
        made.stack(f"main;leaf{number:04}", tid=100 + number)
    return made.export(tmp_path_factory.mktemp("crowded"))


def names(viewer, table="#functions"):
    return viewer.each(f"{table} .name", "e.title")


def whole_view(viewer):
    """All that the controls and panels say."""
    texts = viewer.texts("h1, #summary, #status, #chips, #found, #function, tbody, .quality")
    marks = viewer.each("button, th", "[e.ariaPressed, e.ariaSelected, e.ariaSort]")
    return texts, marks, viewer.each("select, input", "e.value"), viewer.pixels("flame", 0.3)


# ---- Programs and threads ----


def test_a_build_is_shown_by_program(viewer, tmp_path):
    made, programs = NamedRecording(), ["cc1"] * 6 + ["as"] * 3 + ["make"]
    for pid, program in enumerate(programs * 3, 10):
        made.process(pid, program)
    for pid, program in enumerate(programs * 3, 10):
        made.stack(f"main;{program}_work", pid=pid)
    viewer.open(made.export(tmp_path))
    assert viewer.text("h1") == viewer.tab.evaluate("document.title") == "cc1, as and 1 more"
    assert viewer.tooltip(0.3, 1) == "cc1\n18 samples, 60.0% · program"
    assert viewer.tooltip(0.7, 1) == "as\n9 samples, 30.0% · program"
    viewer.click("#invert")
    assert [viewer.tooltip(0.7, depth).split()[0] for depth in (1, 2)] == ["as", "as_work"]
    viewer.pick("#group", "By thread")
    assert viewer.tooltip(0.01, 1) == "cc1 10\n1 sample, 3.3% · thread"
    viewer.pick("#group", "Merged")
    viewer.pick("#programs", "as (30.0%)")
    assert (viewer.text("h1"), names(viewer)) == ("as", ["as_work"] * 9 + ["main"] * 9)
    assert viewer.text("#threads option") == "All threads (9)"


def test_the_thread_picker_has_every_thread_of_the_range(viewer, crowded):
    viewer.open(crowded)
    assert viewer.texts("#threads option")[-1] == "and 501 other threads"
    viewer.one("#threads", "e.focus()")
    assert len(viewer.texts("#threads option")) == 1 + 1 + CROWD
    viewer.pick("#threads", f"task {99 + CROWD} ")
    assert names(viewer) == [f"leaf{CROWD - 1}", "main"]
    viewer.select_time(0.1, 0.3)
    options = ["All threads (1)", "crowd 7 (100.0%)", f"task {99 + CROWD} (0.0%)"]
    assert viewer.texts("#threads option") == options


# ---- The URL and the history ----


def test_every_step_can_be_undone_redone_reloaded_and_shared(viewer, server):
    viewer.open(server)
    steps = [
        lambda: viewer.select_time(0.05, 0.9),
        lambda: viewer.pick("#threads", "server"),
        lambda: viewer.click("#invert"),
        lambda: viewer.click_at(viewer.frame(0.1, 2)),
        lambda: viewer.click("[data-column=total]"),
        lambda: viewer.click("#callees-tab"),
        lambda: viewer.press("h"),
        lambda: viewer.press("/ m o v e Enter"),
    ]
    views = [whole_view(viewer)]
    for step in steps:
        step()
        views.append(whole_view(viewer))
        assert views[-1] != views[-2]
    wait_until(lambda: "search=move" in viewer.tab.evaluate("location.hash"))
    fragment = viewer.tab.evaluate("location.hash")
    for view in views[-2::-1]:
        viewer.travel(-1)
        assert whole_view(viewer) == view
    viewer.travel(len(steps))
    assert whole_view(viewer) == views[-1]
    viewer.tab.reload()
    assert whole_view(viewer) == views[-1]
    viewer.open(server, fragment[1:])
    assert whole_view(viewer) == views[-1]


def test_a_link_keeps_its_meaning_in_another_recording_or_is_ignored(viewer, server, tmp_path):
    viewer.open(server)
    first = whole_view(viewer)
    viewer.click_at(viewer.frame(0.8, 2))
    assert viewer.text("#status").startswith("render — 10 samples")
    link = viewer.tab.evaluate("location.hash")[1:]
    made = NamedRecording()
    made.process(7, "server")
    made.stack("other;main", 9)
    made.stack("main;render", 3)
    viewer.open(made.export(tmp_path), link)
    assert viewer.text("#status").startswith("render — 3 samples")
    nonsense = "thread=x&range=9-1&zoom=%00.%&func=-1&hide=..&sort=__proto__&event=7&slice=a&b"
    viewer.open(server, nonsense)
    assert whole_view(viewer) == first


def test_escape_in_the_search_box_clears_only_the_search(viewer, server):
    viewer.open(server)
    viewer.select_time(0.005, 0.5)
    viewer.click_at(viewer.frame(0.1, 2))
    before = whole_view(viewer)
    viewer.press("/ m o Escape")
    assert whole_view(viewer) == before
    viewer.press("Escape")
    assert viewer.text("#status") == "all — 100 samples, 100.0%"


# ---- Search ----


def test_narrow_and_deep_matches_are_marked_and_stepped_through(viewer, crowded):
    viewer.open(crowded)
    viewer.search("leaf1250")
    row = "flame.getContext('2d').getImageData(0, 40, flame.width, 1).data"
    viewer.color(0, 0)
    assert viewer.tab.evaluate(f"{row}.join().includes('194,24,155,255')")
    assert viewer.search("needle") == ("<0.1% matched", "1 name matches as text")
    for key, step, weight in (("n", 1, "2 samples"), ("n", 2, "1 sample"), ("N", 1, "2 samples")):
        viewer.press(key, on="#flame")
        assert viewer.text("#step") == f"{step} of 2"
        assert viewer.text("#status").startswith(f"needle — {weight},")
    scrolled = viewer.one("#scroller", "e.scrollTop")
    assert 0 < 82 - scrolled / 19 < 15
    assert viewer.tooltip(0.5, 82 - scrolled / 19).startswith("needle\n2 samples")
    viewer.click("#next")
    assert viewer.text("#step") == "2 of 2"


def test_a_search_says_how_it_was_understood(viewer, server):
    viewer.open(server)
    assert viewer.search("[0-9]") == ("20.0% matched", "3 names match as a pattern")
    assert viewer.search("parse ") == ("30.0% matched", "1 name matches as text")
    assert viewer.search("absent") == ("0.0% matched", "No name matches as text")
    assert "for a set of characters, write ([xz])" in viewer.search("[xz]")[1]
    share, note = viewer.search("parse(")
    assert share == "" and "no valid pattern: unterminated" in note.lower()
    viewer.pick("#threads", "worker")
    assert viewer.search("parse")[1] == "1 name matches as text, but not in this selection"


def test_a_pattern_that_backtracks_is_stopped(viewer, server):
    viewer.open(server)
    share, note = viewer.search("^(a+)+$")
    # Firefox gives up on such a pattern by itself, if it gets there first.
    assert share == "" and note in (
        "This pattern takes too long, and was stopped",
        "This browser could not run the pattern",
    )
    assert viewer.search("^a+!$") == ("5.0% matched", "1 name matches as a pattern")


# ---- Long names ----


def test_a_go_name_loses_its_package_first_and_a_c_name_keeps_its_start(viewer, tmp_path):
    made = NamedRecording()
    made.process(7, "server")
    made.stack(f"main;example.com/{'long' * 50}/{'wide' * 50}.(*Server).serve")
    made.stack(f"main;runtime.sweep_{'long' * 100}.func1")
    made.stack(f"main;parse_{'long' * 100}.cold")
    viewer.open(made.export(tmp_path))
    labels = viewer.labels("ArrowDown")
    assert "…(*Server).serve" in labels
    assert {"parse_", "sweep_"} <= {label[:6] for label in labels}


def test_a_long_name_keeps_its_end_and_its_share(viewer, server):
    viewer.open(server)
    assert {"std::table<…>::insert", "std::table<…>::erase"} <= viewer.labels("ArrowDown ArrowDown")
    assert viewer.text("#status").startswith(f"{INSERT} — 25 samples, 25.0%")
    assert all(map(viewer.is_in_sight, ["#status .tail", "#status .facts", "#function .tail"]))
    assert viewer.text("#status .tail").endswith("::insert")
    viewer.search("visit")
    assert [row[2] for row in viewer.rows()] in (TWINS, TWINS[::-1])
    assert viewer.is_in_sight("#functions .tail")


def test_a_narrow_frame_of_a_stripped_binary_keeps_its_address(viewer, tmp_path):
    made = NamedRecording()
    made.process(7, "app")
    for index in range(14):
        made.stack(f"libstripped.so.1+{0x1000 + index:#x}")
    viewer.open(made.export(tmp_path))
    record = "CanvasRenderingContext2D.prototype.fillText = (text) => labels.push(text)"
    viewer.tab.evaluate(f"(() => {{ window.labels = []; {record} }})()")
    viewer.press("ArrowDown", on="#flame")
    viewer.color(0, 0)
    ends = {label[-4:] for label in viewer.tab.evaluate("labels")}
    assert ends >= {f"{0x1000 + index:x}" for index in range(14)}


def test_a_long_name_is_read_and_copied_by_keyboard(viewer, server):
    viewer.open(server)
    viewer.press("ArrowDown Tab", on="#functions tbody tr")
    unfolded = "[e.id, e.innerText, e.scrollWidth <= e.clientWidth, e.clientHeight > 60]"
    assert viewer.one(":focus", unfolded) == ["function", INSERT, True, True]
    viewer.press("c")
    wait_until(lambda: viewer.text("#copy") == "Copied")
    viewer.press("/ Control+v")
    assert viewer.one("#search", "e.value") == INSERT


# ---- The tables ----


def test_the_table_has_every_function_in_any_order(viewer, crowded):
    viewer.open(crowded)
    assert viewer.one("#functions", "e.ariaRowCount") == str(1 + CROWD + 5)
    viewer.click("[data-column=name]")
    assert names(viewer)[:3] == ["deep", "leaf0000", "leaf0001"]
    viewer.press("End", on="#functions tbody tr")
    viewer.tab.evaluate(DRAWN)
    assert viewer.text("#function") == "zenith" and viewer.is_in_sight("#functions :focus")
    viewer.one("#functions", "e.parentElement.scrollTop = 23 * 1001")
    wait_until(lambda: "leaf1000" in names(viewer))
    assert viewer.is_in_sight("#functions [title=leaf1000]")


def test_the_chosen_function_outlasts_the_selection(viewer, server):
    viewer.open(server)
    viewer.click("#functions [title=parse]")
    viewer.pick("#threads", "worker")
    assert viewer.text("#function") == "parse"
    assert viewer.text("#function-facts").startswith("Not in this selection")
    viewer.pick("#threads", "All")
    viewer.select_time(0.6, 0.9)
    assert viewer.text("#function") == "parse"
    viewer.click("#chips button")
    assert viewer.text("#function-facts").startswith("30 samples, 30.0% · self 10 samples")


def test_callers_and_callees_count_recursion_once(viewer, server):
    def relatives(table):
        return [row[:2] for row in viewer.rows(table)]

    viewer.open(server)
    viewer.click("#functions [title=move]")
    assert relatives("#callers") == [["20.0%", "parse"], ["10.0%", "render"]]
    viewer.click("#callers [title=parse]")
    assert relatives("#callers") == [["30.0%", "main"], ["20.0%", "parse"]]
    viewer.press("ArrowRight", on="#callers-tab")
    assert sorted(relatives("#callees")) == [["20.0%", "move"], ["20.0%", "parse"]]
    assert viewer.is_in_sight("#callees .name")


def test_hiding_and_focusing(viewer, server):
    viewer.open(server)
    viewer.click("#functions [title=move]")
    viewer.click("#focus")
    assert viewer.tooltip(0.5, 1).startswith("move\n30 samples, 100.0%")
    assert sorted(names(viewer)) == ["main", "move", "parse", "render"]
    viewer.click("#invert")
    assert viewer.tooltip(0.9, 2).startswith("render\n10 samples")
    viewer.click("#hide")
    assert viewer.texts("#chips button") == ["Hidden move"] and "move" not in names(viewer)
    assert viewer.rows()[0][:3] == ["30.0%", "30.0%", "parse"]
    viewer.click("#chips button")
    assert "move" in names(viewer)


def test_a_stack_that_is_all_hidden_keeps_its_weight(viewer, tmp_path):
    made = NamedRecording()
    made.process(7, "lone")
    made.stack("only", 3)
    viewer.open(made.export(tmp_path))
    viewer.press("h")
    assert viewer.tooltip(0.5, 1) == "[hidden]\n3 samples, 100.0%" and viewer.rows() == []


# ---- The timeline, the graph and the rest ----


def test_the_timeline_has_an_axis(viewer, server):
    viewer.open(server)
    assert viewer.texts("#axis span") == ["0", *(f"{time} ms" for time in range(10, 100, 10))]
    tick = viewer.bounds("#axis span:nth-child(6)")["left"]
    assert tick == pytest.approx(viewer.spot("#timeline", 50 / 99)[0], abs=1)
    viewer.select_time(10.5 / 99, 30.5 / 99)
    assert viewer.text("#summary").startswith("20 samples")
    assert viewer.text("#chips").startswith("Time 10.")


def test_a_tooltip_is_never_stale_or_off_screen(viewer, server):
    viewer.open(server)
    viewer.click_at(viewer.frame(0.8, 2))
    viewer.tooltip(0.1, 1)
    assert viewer.text("#tooltip").startswith("main\n")
    viewer.travel(-1)
    assert viewer.text("#tooltip").startswith("serve\n")
    viewer.press("i")
    assert viewer.one("#tooltip", "e.hidden")
    viewer.open(server, size=(600, 260))
    assert viewer.tooltip(0.35, 2).endswith("JIT")
    box = viewer.bounds("#tooltip")
    assert box["height"] > 80 and min(box["left"], box["top"]) >= 0
    assert box["right"] <= 600 and box["bottom"] <= 260


def test_frames_too_narrow_to_draw_leave_no_blank(viewer, crowded):
    viewer.open(crowded, "invert=1")
    assert all(viewer.color(share, 1)[3] == 255 for share in (0.55, 0.75, 0.99))
    assert viewer.tooltip(0.75, 1).startswith("2,501 frames too narrow to draw\n2,503 samples")
    for _ in range(3):
        if "too narrow" in viewer.tooltip(0.9, 1):
            viewer.click_at(viewer.frame(0.9, 1))
    assert viewer.tooltip(0.9, 1).startswith("leaf2")


def test_an_empty_selection_has_a_way_out(viewer, server):
    viewer.open(server)
    viewer.pick("#threads", "worker")
    viewer.select_time(0.1, 0.2)
    assert viewer.text("#empty-reason") == "There is nothing of cycles in this selection."
    viewer.click("#show-all")
    assert viewer.text("#summary").startswith("100 samples") and viewer.one("#empty", "e.hidden")


def test_a_profile_of_no_samples_says_so(viewer, tmp_path):
    viewer.open(NamedRecording().export(tmp_path))
    viewer.press("i n f h c ArrowDown Enter", on="#flame")
    assert viewer.texts("h1, #empty-reason") == ["No samples", "There is nothing of cycles."]


def test_the_quality_panel_gives_a_remedy_and_the_cut_threads(viewer, server):
    viewer.open(server)
    assert "--call-graph dwarf," in viewer.text("#remedies")
    assert viewer.texts("#cut-threads li > *") == ["worker 8", "15 of 60 cut"]
    viewer.click("#cut-threads button")
    assert viewer.text("#whole") == "75.0% of stacks are whole"
    viewer.pick("#threads", "server")
    assert viewer.texts("#remedies li, #cut-threads li") == []


@pytest.mark.parametrize("size", [(320, 600), (800, 380)])
def test_a_small_window_clips_nothing(viewer, server, size):
    viewer.open(server, "search=e&range=0-90000", size)
    viewer.press("n n n", on="#flame")
    assert viewer.one("html", "e.scrollWidth <= e.clientWidth")
    parts = "#summary, #search, #threads, #chips button, #reset, #next, #timeline, #flame, .facts"
    parts += ", .guessed, #functions .name, #function, #callees-tab, #copy, #callers .name, #whole"
    for part in parts.split(", "):
        viewer.one(part, "e.scrollIntoView({block: 'center'})")
        assert viewer.is_in_sight(part), part


def test_tab_reaches_every_control(viewer, server):
    viewer.open(server, "search=e&range=0-90000")
    controls = "button:not([role=tab]), select, input, canvas, [aria-selected=true]"
    note = "e.addEventListener('focus', () => (e.dataset.reached = true))"
    count = sum(viewer.each(controls, f"{note}, e.checkVisibility()"))
    # The other stops are a row in each of two tables, the name and the quality panel.
    viewer.press("Tab " * (count + 3), on="#search")
    assert viewer.each(controls, "e.checkVisibility() && !e.dataset.reached && e.id") == [
        False
    ] * len(viewer.texts(controls))
    viewer.press("?", on="#flame")
    assert viewer.is_in_sight("#help dl")
    viewer.press("Escape")
    assert not viewer.one("#help", "e.open") and viewer.one("#search", "e.value") == "e"
