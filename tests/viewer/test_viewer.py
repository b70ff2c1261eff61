"""The HTML page, in headless Chromium, on a profile whose every weight is known."""

import struct

import pytest
from perf_data import KERNEL_CONTEXT, RAW, USER_CONTEXT, Recording
from playwright.sync_api import expect, sync_playwright
from recordings import record
from stored_data import DeepRecording
from support import PROGRAMS, compile_program, need, unspool
from waiting import HANG_SECONDS

pytestmark = pytest.mark.slow

ODD = "</script><img src=x onerror=alert(1)>"
FUNCTIONS = ["main", "parse", "render", "move", ODD]
ROOT, CUT, NO_USER_STACK, BY_TABLE, BY_GUESS = 1, 2, 9, 1, 9
ROW = 19


def add_samples(made, count, chain, pid=7, end=ROOT, method=BY_TABLE, in_kernel=False):
    addresses = [0x10001 + 0x10 * FUNCTIONS.index(name) for name in reversed(chain.split(";"))]
    labels = bytes([end, 1, 0, 8]) + bytes([0x80 | method, 8]) * (len(addresses) - 1)
    raw = labels.ljust(20, b"\0") + struct.pack("<HH4s", 0, 1, b"UNSP")
    kernel = [KERNEL_CONTEXT, 2**64 - 2**24, USER_CONTEXT] if in_kernel else []
    for _ in range(count):
        made.sample(
            *kernel,
            *addresses,
            pid=pid,
            more=struct.pack("<I", len(raw)) + raw,
            time=made.tick() * 1000,
        )


@pytest.fixture(scope="module")
def known_page(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("viewer"), Recording(more_fields=RAW)
    made.name("first")
    made.map(0x10000, 0x1000, "//anon")
    made.add(7, struct.pack("<iiiiQ", 8, 7, 8, 7, 1))
    made.name(ODD, pid=8)
    lines = [f"{0x10000 + 0x10 * i:x} 10 {name}\n" for i, name in enumerate(FUNCTIONS)]
    (folder / "perf-7.map").write_text("".join(lines))
    add_samples(made, 40, "main;parse;parse;move")
    add_samples(made, 10, "main;parse")
    add_samples(made, 20, "main;render;move", method=BY_GUESS)
    add_samples(made, 10, "main;render;move", method=BY_GUESS, in_kernel=True)
    add_samples(made, 20, ODD, pid=8, end=CUT)
    page = folder / "known page.html"
    unspool("export", "-i", made.save(folder), "-o", page, "--symfs", folder, "--weight=count")
    return page


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * HANG_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser, known_page):
    page, troubles = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.set_default_timeout(1000 * HANG_SECONDS)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url.endswith(".html") or troubles.append(request))
    page.goto(known_page.as_uri())
    yield page
    page.close()
    assert troubles == []


def rows(page, table="#functions"):
    return page.eval_on_selector_all(
        f"{table} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def point(page, share, depth):
    return {"x": page.locator("#flame").bounding_box()["width"] * share, "y": (depth + 0.5) * ROW}


def tooltip_at(page, share, depth):
    page.hover("#flame", position=point(page, share, depth))
    return page.text_content("#tooltip")


def colors_at(page, share, depth):
    """Of a short run of pixels, above the text."""
    read = """async ({x, y}) => {
      await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
      return [...flame.getContext("2d").getImageData(x, y - 7, 6, 1).data];
    }"""
    pixels = page.evaluate(read, point(page, share, depth))
    return {tuple(pixels[i : i + 4]) for i in range(0, len(pixels), 4)}


def test_the_graph_its_zoom_and_its_inversion(page):
    assert tooltip_at(page, 0.3, 2).startswith("parse\n50 samples, 50.0%")
    assert tooltip_at(page, 0.9, 1).startswith("[cut: stack copy ran out]\n20 samples")
    page.click("#flame", position=point(page, 0.6, 2))
    assert tooltip_at(page, 0.02, 2) == tooltip_at(page, 0.98, 2)
    assert tooltip_at(page, 0.02, 3).startswith("move\n30 samples")
    page.click("#reset")
    assert tooltip_at(page, 0.02, 2).startswith("parse")
    page.click("#invert")
    assert tooltip_at(page, 0.1, 1).startswith("move\n60 samples")
    assert tooltip_at(page, 0.5, 2).startswith("render\n20 samples")


def test_search_counts_a_stack_once(page):
    unfaded = colors_at(page, 0.75, 3)
    shares = {"PARSE": 50, "parse|move": 80, "[absent]": 0, "alert(": 20, "nothing": 0}
    for query, share in shares.items():
        page.fill("#search", query)
        expect(page.locator("#matched")).to_have_text(f"{share}.0% matched")
    assert rows(page) == [] and colors_at(page, 0.75, 3) != unfaded


def test_the_table_sorts_and_counts_recursion_once(page):
    assert [row[:3] for row in rows(page)][:3] == [
        ["60.0%", "70.0%", "move"],
        ["20.0%", "20.0%", ODD],
        ["10.0%", "50.0%", "parse"],
    ]
    page.click("[data-column=total]")
    assert [row[2] for row in rows(page)][:3] == ["main", "move", "parse"]
    page.click("[data-column=name]")
    page.click("[data-column=name]")
    assert [row[2] for row in rows(page)][:4] == ["render", "parse", "move", "main"]


def test_a_thread_a_range_and_the_share_of_whole_stacks(page):
    expect(page.locator("#whole")).to_have_text("80.0% of stacks are whole")
    expect(page.locator("#ends")).to_have_text("Whole80Cut: stack copy ran out20")
    page.select_option("#threads", label=f"{ODD} 8 (20.0%)")
    assert [row[:3] for row in rows(page)] == [["100.0%", "100.0%", ODD]]
    expect(page.locator("#whole")).to_have_text("0.0% of stacks are whole")
    page.select_option("#threads", index=0)
    box = page.locator("#timeline").bounding_box()
    page.drag_and_drop(
        "#timeline",
        "#timeline",
        source_position={"x": box["width"] * 0.105, "y": 9},
        target_position={"x": box["width"] * 0.305, "y": 9},
    )
    expect(page.locator("#summary")).to_contain_text("20 samples")
    assert {row[2] for row in rows(page)} == {"main", "parse", "move"}
    assert page.locator("img").count() == 0


def test_kinds_of_frame_look_different(page):
    jit, guessed, kernel = (colors_at(page, *at) for at in ((0.3, 2), (0.75, 2), (0.59, 4)))
    assert len(jit) == len(kernel) == 1 < len(guessed)
    (red, green, blue, _), (kernel_red, kernel_green, kernel_blue, _) = *jit, *kernel
    assert green > max(red, blue) and kernel_blue > max(kernel_red, kernel_green)
    assert tooltip_at(page, 0.75, 2).endswith("JIT · guessed")
    assert tooltip_at(page, 0.59, 4).endswith("kernel")


def test_by_keyboard_alone(page):
    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    press("/ m o v e Enter ArrowDown ArrowDown ArrowRight Enter")
    expect(page.locator("#matched")).to_have_text("70.0% matched")
    expect(page.locator("#status")).to_contain_text("render — 30 samples")
    assert tooltip_at(page, 0.02, 2).startswith("render")
    press("Escape i ArrowDown")
    expect(page.locator("#status")).to_contain_text("move — 60 samples")
    press("Tab Tab Enter Tab Tab Tab ArrowDown")
    expect(page.locator("#function")).to_have_text("move")
    page.focus("#timeline")
    press("Shift+ArrowLeft " * 10 + "ArrowRight")
    expect(page.locator("#summary")).to_contain_text("50 samples")


def test_light_and_dark(page):
    def brightness():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)")

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_class("dark")
    assert brightness() < 50
    page.keyboard.press("t")
    assert brightness() > 200


def test_source_lines_and_inlined_frames_of_a_real_program(tmp_path, page):
    program = compile_program(
        tmp_path, "steady.c", "gcc -O2 -g -pthread -Dnoinline=always_inline -w"
    )
    unspool("export", "-i", record(tmp_path, program), "-o", tmp_path / "real.html")
    page.goto((tmp_path / "real.html").as_uri())
    expect(page.locator("#function")).to_have_text("spin")
    source = (PROGRAMS / "steady.c").read_text().splitlines()
    for _, _, place, text in rows(page, "#lines"):
        assert "turns" in text and source[int(place.removeprefix("steady.c:")) - 1].strip() == text
    assert tooltip_at(page, 0.5, 4).startswith("spin") and "inlined" in tooltip_at(page, 0.5, 4)
    assert colors_at(page, 0.5, 4) != colors_at(page, 0.5, 3) and rows(page, "#lines")


def test_samples_with_no_user_stack_are_not_cut(page, tmp_path):
    made = Recording(more_fields=RAW)
    add_samples(made, 3, "main")
    add_samples(made, 1, "main", end=NO_USER_STACK, in_kernel=True)
    unspool("export", "-i", made.save(tmp_path), "-o", tmp_path / "exec.html")
    page.goto((tmp_path / "exec.html").as_uri())
    expect(page.locator("#whole")).to_have_text("100.0% of stacks are whole")
    expect(page.locator("#ends")).to_have_text("Whole3No user stack1")


def test_half_a_million_frames(page, tmp_path):
    made = DeepRecording(tmp_path)
    made.recursion(500_000)
    made.recursion(400_000, outermost=["third", "main"])
    unspool("export", "-i", made.save(tmp_path), "-o", tmp_path / "deep.html", "--weight=count")
    page.goto((tmp_path / "deep.html").as_uri())
    assert {tooltip_at(page, share, 3).split()[0] for share in (0.25, 0.75)} == {"even", "odd"}
    page.click("#invert")
    assert tooltip_at(page, 0.5, 3).startswith("odd\n2 samples")
    page.click("#functions tbody tr:has-text('odd')")
    expect(page.locator("#function")).to_have_text("odd")
    [(own, total, *_)] = rows(page, "#lines")
    assert (own, total[:3]) == ("", "100")
