"""One delegation in a large repository, where `files_changed` has the most to look at."""

import os
import time
from collections.abc import Iterator

from clients import Relay
from sandbox import Sandbox
from table import Row, Target, check, interleaved, timed

FILES = 100_000


def measure(box: Sandbox) -> Iterator[Row]:
    for number in range(FILES):
        box.write(f"work/{number // 10_000}/{number // 100}/{number}.txt", f"{number % 100}\n")
    # Git reads a file again each time if it is as new as the index.
    time.sleep(1)
    box.write("home/.gitconfig", "[user]\nname = benchmark\nemail = benchmark@localhost\n[gc]\nauto = 0\n")
    for command in (["init"], ["add", "."], ["commit", "--quiet", "--message=Start"]):
        box.run(["git", *command])
    box.write("work/0/0/0.txt", "edited\n")
    box.write("work/new.txt", "untracked\n")
    os.sync()

    def status() -> float:
        took, printed = timed(lambda: box.run(["git", "status", "--porcelain"]))
        check(printed == b" M 0/0/0.txt\n?? new.txt\n", printed)
        return took

    relay = Relay(box)
    ours, theirs = interleaved(21, lambda: relay.delegate(box.work), status)
    name = f"One delegation in a repository of {FILES:,} files"
    yield Row(name, ours, "ms", ("`git status`", theirs), Target(2.5, on_ratio=True))
