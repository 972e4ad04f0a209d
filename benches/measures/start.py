"""What an MCP host pays for relay before it delegates anything."""

import json
import time
from collections.abc import Iterator

from clients import Peer, Relay
from processes import family, memory
from sandbox import Sandbox
from table import Row, Target, check, interleaved, timed


def measure(box: Sandbox) -> Iterator[Row]:
    def start(kind: type[Relay | Peer]) -> Relay | Peer:
        server = kind(box)
        _, listed = server.request("tools/list", {})
        check(any(tool["name"] == kind.TOOL for tool in listed["tools"]), listed)
        return server

    def time_start(kind: type[Relay | Peer]) -> float:
        took, server = timed(lambda: start(kind))
        server.process.terminate()
        server.process.wait()
        return took

    ours, theirs = interleaved(15, lambda: time_start(Relay), lambda: time_start(Peer))
    yield Row("Spawn to `tools/list`", ours, "ms", (Peer.NAME, theirs), Target(1 / 30, on_ratio=True))

    servers = start(Relay), start(Peer)
    ours, theirs = (
        len(json.dumps(server.request("tools/list", {})[1], separators=(",", ":"))) / 1000 for server in servers
    )
    yield Row("Size of `tools/list`", ours, "KB", (Peer.NAME, theirs), Target(8))

    time.sleep(2)
    ours, theirs = (memory(family(server.process.pid)) for server in servers)
    yield Row("Idle memory", ours, "MiB", (Peer.NAME, theirs), Target(1 / 5, on_ratio=True))

    for server in servers:
        server.delegate(box.work)
    time.sleep(2)
    for field, name in (("VmRSS", "Idle memory after a delegation"), ("Pss", "The same, shared pages counted once")):
        ours, theirs = (memory(family(server.process.pid), field) for server in servers)
        yield Row(name, ours, "MiB", (Peer.NAME, theirs))
