"""A whole `relay run` of a CLI that answers at once, in a small repository."""

import time
from collections.abc import Iterator
from functools import partial

from measures.catalog import write_manifests
from sandbox import Sandbox
from table import Row, Target, check, interleaved, timed

FEW, MANY = 25, 1000


def measure(box: Sandbox) -> Iterator[Row]:
    box.make_small_repository()

    def providers(home: str) -> int:
        return int(box.time_relay("lint", "--json", HOME=str(box.folder(home)))[1]["providers"])

    bundled = providers("home")
    for count in (FEW, MANY):
        write_manifests(box, f"home-{count}/.config/relay", count - bundled)
        check(providers(f"home-{count}") == max(count, bundled), f"not {count} providers")
    # relay reads a file twice if it is too new for its times to show a change.
    time.sleep(2)

    def run(home: str) -> float:
        took, outcome = box.time_relay("run", "--json", "it", HOME=str(box.root / home))
        check(outcome["output"] == "did it" and not outcome["meta"]["warnings"], outcome)
        return took

    def node() -> float:
        return timed(lambda: box.run(["node", "-e", "0"]))[0]

    ours, theirs = interleaved(51, partial(run, "home"), node)
    yield Row("`relay run` in a small repository", ours, "ms", ("`node -e 0`", theirs), Target(1, on_ratio=True))
    few, many = interleaved(21, partial(run, f"home-{FEW}"), partial(run, f"home-{MANY}"))
    reference = (f"{max(FEW, bundled)}", few)
    yield Row(f"The same with {MANY:,} providers", many, "ms", reference, Target(1.2, on_ratio=True))
