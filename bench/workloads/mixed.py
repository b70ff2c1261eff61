"""Keeps CPython busy in its interpreter, its containers and its C modules for some seconds."""

import json
import re
import sys
import time
import zlib
from collections import Counter
from fractions import Fraction


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def one_round(seed: int) -> int:
    rows = [{"id": i, "name": f"row {i * seed % 977}", "tags": [i % 7, str(i)]} for i in range(900)]
    text = json.dumps(sorted(rows, key=lambda row: str(row["name"])))
    words = Counter(re.findall(r"[a-z]+|\d+", text))
    series = sum(Fraction(1, k) for k in range(1, 200))
    packed = zlib.compress(text.encode())
    return len(json.loads(text)) + len(words) + int(series) + len(packed) + fibonacci(20)


def main() -> None:
    deadline = time.process_time() + float(sys.argv[1])
    seed = 1
    while time.process_time() < deadline:
        seed = one_round(seed)


if __name__ == "__main__":
    main()
