"""What copies, snapshots and undo cost in a large repository with a few dirty files."""

import os
import time
from collections.abc import Iterator

from clients import Relay
from sandbox import Sandbox
from table import Row, Target, check, interleaved, timed

COPIED_FILES = 20_000
FILES = 100_000

# The agent adds a line to this file, which is clean before each run.
EDITED = "0/0/9.txt"
STATUS = b" M 0/0/0.txt\n M 0/0/1.txt\n M 0/0/2.txt\n?? new.txt\n"


def measure(box: Sandbox) -> Iterator[Row]:
    box.write("home/.gitconfig", "[user]\nname = benchmark\nemail = benchmark@localhost\n[gc]\nauto = 0\n")
    commit(box, range(COPIED_FILES))
    yield disk_kept(box)
    yield in_a_copy(box)
    commit(box, range(COPIED_FILES, FILES))
    yield from in_place(box)


def disk_kept(box: Sandbox) -> Row:
    def used() -> int:
        return sum(path.lstat().st_blocks * 512 for path in box.root.rglob("*"))

    def kept(isolation: str) -> float:
        before = used()
        edit_from_a_shell(box, isolation)
        grown = used() - before
        undo(box)
        return grown / 1000

    # The first run of all makes the database.
    box.time_relay("run", "--json", "--workdir", box.folder("elsewhere"), "it")
    most = max(kept(isolation) for isolation in ["none", "worktree"] * 3)
    return Row("Disk kept for a run that edits one small file, at most", most, "KB", target=Target(100))


def in_a_copy(box: Sandbox) -> Row:
    def isolated() -> float:
        took = edit_from_a_shell(box, "worktree")
        undo(box)
        return took

    def worktree() -> float:
        adding, _ = timed(lambda: box.run(["git", "worktree", "add", "--detach", "../worktree"]))
        check((box.root / "worktree" / EDITED).is_file(), "no worktree")
        removing, _ = timed(lambda: box.run(["git", "worktree", "remove", "../worktree"]))
        return adding + removing

    ours, theirs = interleaved(5, isolated, worktree)
    name = f"An isolated run in a repository of {COPIED_FILES:,} files"
    return Row(name, ours, "ms", ("`git worktree add` and `remove`", theirs), Target(1.2, on_ratio=True))


def in_place(box: Sandbox) -> Iterator[Row]:
    relay = Relay(box)

    def editing() -> float:
        took = relay.delegate(box.work, edited=EDITED)
        undo(box)
        return took

    ours, idle, theirs = interleaved(11, editing, lambda: relay.delegate(box.work), lambda: status(box))
    reference, target = ("`git status`", theirs), Target(2.5, on_ratio=True)
    yield Row(f"A run in place that can be undone, among {FILES:,} files", ours, "ms", reference, target)
    yield Row("The same if it changes nothing", idle, "ms", reference, target)


def commit(box: Sandbox, numbers: range) -> None:
    """Adds that many files to the repository, and then makes a few dirty."""
    for number in numbers:
        box.write(f"work/{number // 10_000}/{number // 100}/{number}.txt", f"{number % 100}\n")
    # Git reads a file again each time if it is as new as the index.
    time.sleep(1)
    for command in (["init"], ["add", ".", ":!new.txt"], ["commit", "--quiet", "--message=More"]):
        box.run(["git", *command])
    for name in ("0/0/0.txt", "0/0/1.txt", "0/0/2.txt", "new.txt"):
        box.write(f"work/{name}", f"edited among {numbers.stop}\n")
    os.sync()


def status(box: Sandbox) -> float:
    took, printed = timed(lambda: box.run(["git", "status", "--porcelain"]))
    check(printed == STATUS, printed)
    return took


def edit_from_a_shell(box: Sandbox, isolation: str) -> float:
    took, outcome = box.time_relay("run", "--json", "--isolation", isolation, f"edit {EDITED}")
    check(outcome["files_changed"] == [EDITED] and not outcome["meta"]["warnings"], outcome)
    return took


def undo(box: Sandbox) -> None:
    """Takes the edit back, so that the next round starts as this one did."""
    file = box.work / EDITED
    check("edited" in file.read_text(), "the edit did not land")
    box.run([box.relay, "runs", "undo"])
    # With a new file in it, git would write the index anew in each `git status` that is timed.
    os.utime(file, (1e9, 1e9))
    status(box)
