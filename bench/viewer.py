"""How quickly the viewer opens and answers, for a million samples of 100,000 distinct stacks."""

import random
import shutil
import struct
import subprocess
import time
from pathlib import Path

from measure import UNSPOOL, WORK, print_heading, print_row

SAMPLES, STACKS, FUNCTIONS = 1_000_000, 100_000, 20_000
CODE, FUNCTION_SIZE = 0x10000000, 0x100
USER_CONTEXT = 2**64 - 512
# Runs an action, and waits until the frame that shows it has been drawn.
TIMED = """async (action) => {
  const start = performance.now();
  new Function(action)();
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - start;
}"""


def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def make_stacks(chosen: random.Random) -> list[bytes]:
    """Each shares the outer part of an earlier one, and has up to eight frames of its own."""
    stacks = [[CODE + 1]]
    while len(stacks) < STACKS:
        outer = chosen.choice(stacks)
        own = [
            CODE + FUNCTION_SIZE * chosen.randrange(FUNCTIONS) + 1
            for _ in range(chosen.randint(1, 8))
        ]
        stacks.append(own + outer[chosen.randrange(min(len(outer), 4)) :])
    return [struct.pack(f"<{len(s) + 2}Q", len(s) + 1, USER_CONTEXT, *s) for s in stacks]


def million_samples() -> Path:
    """Made on first use, and kept. Its perf map lies beside it."""
    chosen, path = random.Random(1), WORK / "million.data"
    if path.exists():
        return path
    stacks, unfinished = make_stacks(chosen), path.with_suffix(".part")
    names = (
        f"{CODE + i * FUNCTION_SIZE:x} {FUNCTION_SIZE:x} module_{i % 97}::function_{i}\n"
        for i in range(FUNCTIONS)
    )
    (WORK / "perf-1.map").write_text("".join(names))
    with unfinished.open("wb") as file:
        # cpu-clock, whose samples have a thread, a time and a chain.
        attribute = struct.pack("<IIQQQ", 1, 128, 0, 1_000_000, 2 | 4 | 32).ljust(128, b"\0")
        file.write(b"PERFILE2" + struct.pack("<Q", 16) + record(64, attribute))
        file.write(record(1, struct.pack("<iiQQQ8s", 1, 1, CODE, CODE, 0, b"//anon")))
        for i in range(SAMPLES):
            stack = stacks[i if i < STACKS else chosen.randrange(STACKS)]
            file.write(record(9, struct.pack("<iiQ", 1, 1 + i % 8, 10**9 + i * 125_000) + stack))
    return unfinished.rename(path)


def make_page() -> Path:
    path, page = million_samples(), WORK / "million.html"
    subprocess.run(
        [UNSPOOL, "export", "--quiet", "--symfs", WORK, "-i", path, "-o", page], check=True
    )
    return page


def measure_viewer() -> None:
    from playwright.sync_api import sync_playwright  # Installed only for this benchmark.

    path = make_page()

    def press(target: str, *keys: str) -> str:
        event = "new KeyboardEvent('keydown', {{key: '{}', bubbles: true}})"
        return "".join(f"{target}.dispatchEvent({event.format(key)});" for key in keys)

    actions = {
        "Zoom": press("flame", "ArrowDown", "ArrowDown", "Enter"),
        "Search": "search.value = 'module_7:'; search.dispatchEvent(new Event('input'))",
        "Invert": press("flame", "i"),
        "A thread": "threads.value = 3; threads.dispatchEvent(new Event('change'))",
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(bypass_csp=True, viewport={"width": 1600, "height": 1000})
        time.sleep(3)  # The browser is still starting.
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("#functions td")
        page.evaluate(TIMED, "")
        opening = time.perf_counter() - start
        times = [f"{page.evaluate(TIMED, action):.0f} ms" for action in actions.values()]
    print_heading("Page", "Opens in", *actions)
    print_row(f"{path.stat().st_size / 1e6:.0f} MB", f"{opening:.2f} s", *times)
