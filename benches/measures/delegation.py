"""One delegation to a CLI that answers at once, outside git."""

import time
from collections.abc import Iterator

from clients import Peer, Relay
from sandbox import Sandbox
from table import Row, Target, interleaved


def measure(box: Sandbox) -> Iterator[Row]:
    relay, peer = Relay(box), Peer(box)
    ours, theirs = interleaved(1000, lambda: relay.delegate(box.work), lambda: peer.delegate(box.work), warm_up=200)
    yield Row("One delegation, in an empty folder", ours, "ms", (Peer.NAME, theirs), Target(1, on_ratio=True))

    for number in range(100):
        box.write(f"filled/{number // 10}/{number}.txt", "some text\n" * 100)
    filled = box.folder("filled")
    # relay reads a file twice if it is too new for its times to show a change.
    time.sleep(2)
    ours, theirs = interleaved(1000, lambda: relay.delegate(filled), lambda: peer.delegate(filled))
    yield Row("The same among 100 files", ours, "ms", (Peer.NAME, theirs), Target(1, on_ratio=True))

    ours, theirs = interleaved(15, lambda: Relay(box).delegate(box.work), lambda: Peer(box).delegate(box.work))
    yield Row("A server's first delegation", ours, "ms", (Peer.NAME, theirs), Target(1, on_ratio=True))
