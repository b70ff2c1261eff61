"""Using the viewer as its reader does, and making profiles for it whose every weight is known."""

import itertools
import json
import struct

from perf_data import COMM, FORK, RAW, Recording, padded
from support import unspool
from waiting import wait_until

ROW = 19
WHOLE, CUT = 1, 2
BY_TABLE = 1
MILLISECOND = 10**6
DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"
visits = itertools.count()


class NamedRecording(Recording):
    """Its stacks are given by name, and its samples are a millisecond apart."""

    def __init__(self, events=("cycles",)):
        super().__init__(events, more_fields=RAW)
        self.addresses, self.pids, self.clock = {}, set(), 2 * 10**9

    def process(self, pid, name):
        self.pids.add(pid)
        self.name(name, pid)
        self.map(0x100000, 0x100000, "//anon", pid=pid)

    def thread(self, tid, name, pid=7):
        self.add(FORK, struct.pack("<iiiiQ", pid, pid, tid, pid, self.time))
        self.add(COMM, struct.pack("<ii", pid, tid) + padded(name))

    def stack(self, names, count=1, pid=7, tid=None, end=WHOLE, **fields):
        """`names` go from the root to the leaf, with `;` between."""
        chain = [
            self.addresses.setdefault(name, 0x100000 + 0x10 * len(self.addresses)) + 1
            for name in reversed(names.split(";"))
        ]
        labels = bytes([end, 1, 0, 8]) + bytes([0x80 | BY_TABLE, 8]) * (len(chain) - 1)
        raw = labels.ljust(len(labels) // 8 * 8 + 12, b"\0") + struct.pack("<HH4s", 0, 1, b"UNSP")
        for _ in range(count):
            self.clock += MILLISECOND
            more = struct.pack("<I", len(raw)) + raw
            self.sample(*chain, pid=pid, tid=tid, time=self.clock, more=more, **fields)

    def save(self, folder):
        lines = "".join(f"{address:x} 10 {name}\n" for name, address in self.addresses.items())
        for pid in self.pids:
            (folder / f"perf-{pid}.map").write_text(lines)
        return super().save(folder)

    def export(self, folder, options=("--weight=count",)):
        page = folder / "made.html"
        unspool("export", "-i", self.save(folder), "-o", page, "--symfs", folder, *options)
        return page


class Viewer:
    def __init__(self, tab):
        self.tab, self.size = tab, None

    def open(self, page, fragment="", size=(1200, 800)):
        # If the last page's timer changed its URL meanwhile, Firefox would report that as the load.
        self.tab.evaluate("Array.from({length: setTimeout(() => {})}, (_, id) => clearTimeout(id))")
        self.resize(size)
        self.tab.go(f"{page.as_uri()}?{next(visits)}#{fragment}")  # A new query loads it afresh.

    def resize(self, size):
        if size != self.size:
            self.tab.resize(*size)
        self.size = size

    def each(self, selector, expression):
        """The value of an expression of `e`, for each element."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.tab.evaluate(f"{found}.map((e) => ({expression}))")

    def one(self, selector, expression):
        found = f"document.querySelector({json.dumps(selector)})"
        return self.tab.evaluate(f"((e) => ({expression}))({found})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        return self.one(selector, "e.textContent")

    def rows(self, table="#functions"):
        return self.each(f"{table} tbody tr", "[...e.cells].map((cell) => cell.textContent)")

    def bounds(self, selector):
        return self.one(selector, "e.getBoundingClientRect().toJSON()")

    def is_in_sight(self, selector):
        """Whether both of its ends can be seen: not clipped, covered or outside the window."""
        ends = "(({left, right, top}) => [[left + 2, top + 8], [right - 2, top + 8]])"
        seen = "([x, y]) => e.contains(document.elementFromPoint(x, y))"
        return self.one(selector, f"{ends}(e.getBoundingClientRect()).every({seen})")

    def spot(self, selector, share=0.5, y=10):
        box = self.bounds(selector)
        return box["left"] + share * box["width"], box["top"] + y

    def frame(self, share, depth):
        return self.spot("#flame", share, (depth + 0.5) * ROW)

    def click(self, selector):
        self.click_at(self.spot(selector))

    def click_at(self, spot):
        self.tab.drag(spot, spot)

    def tooltip(self, share, depth):
        self.tab.move(*self.frame(share, depth))
        return self.tab.evaluate(f"{DRAWN}.then(() => !tooltip.hidden && tooltip.textContent)")

    def select_time(self, start, end):
        self.tab.drag(self.spot("#timeline", start), self.spot("#timeline", end))

    def press(self, keys, on=None):
        if on:
            self.one(on, "e.focus()")
        self.tab.press(*(key.split("+") for key in keys.split()))

    def change(self, selector, value, event):
        self.one(selector, f"e.value = {value}, e.dispatchEvent(new Event('{event}'))")

    def pick(self, selector, start):
        """Picks the option whose label starts so."""
        option = f"[...e.options].find(({{text}}) => text.startsWith({json.dumps(start)}))"
        self.change(selector, f"{option}.value", "change")

    def search(self, query):
        """Returns the share that matched, and the note beside it."""
        self.change("#search", json.dumps(query), "input")
        wait_until(lambda: self.text("#search-note") != "Searching…")
        return self.text("#matched"), self.text("#search-note")

    def travel(self, steps):
        """Back or forward in the history."""
        arrive = "addEventListener('popstate', () => setTimeout(arrived), {once: true})"
        self.tab.evaluate(f"new Promise((arrived) => {{ {arrive}; history.go({steps}); }})")

    def pixels(self, canvas, share):
        """The column at this share of the width, from the top, as red, green, blue and alpha."""
        column = f"{share} * {canvas}.width, 0, 1, {canvas}.height"
        read = f"{canvas}.getContext('2d').getImageData({column})"
        values = self.tab.evaluate(f"{DRAWN}.then(() => [...{read}.data])")
        return [tuple(values[at : at + 4]) for at in range(0, len(values), 4)]

    def labels(self, keys):
        """The texts that the graph draws when these keys are pressed in it."""
        record = "CanvasRenderingContext2D.prototype.fillText = (text) => labels.push(text)"
        self.tab.evaluate(f"(() => {{ window.labels = []; {record} }})()")
        self.press(keys, on="#flame")
        return set(self.tab.evaluate(f"{DRAWN}.then(() => labels)"))

    def color(self, share, depth):
        """Of a frame, above its text."""
        return self.pixels("flame", share)[depth * ROW + 2]
