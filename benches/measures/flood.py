"""A backend that prints 100 MB of tool calls before it answers."""

import json
from collections.abc import Iterator

from clients import Peer, Relay
from processes import family, memory
from sandbox import Sandbox
from table import Row, Target, check

BYTES = 100_000_000


def measure(box: Sandbox) -> Iterator[Row]:
    item = {"id": "item_1", "type": "command_execution", "command": "make"}
    started = {"type": "item.started", "item": item}
    completed = {"type": "item.completed", "item": item | {"aggregated_output": "compiling a file\n" * 100}}
    call = f"{json.dumps(started)}\n{json.dumps(completed)}\n"
    box.write("work/output.jsonl", call * (BYTES // len(call) + 1))

    relay, peer = Relay(box), Peer(box)
    relay.delegate(box.work)
    check(relay.log.stat().st_size >= BYTES, "the log is not whole")
    _, answered = peer.attempt(box.work)
    ours, theirs = (memory(family(server.process.pid), "VmHWM") for server in (relay, peer))
    name = Peer.NAME if answered else f"{Peer.NAME}, which loses the answer"
    yield Row("Peak memory at 100 MB of output", ours, "MiB", (name, theirs), Target(30))
    yield Row("The same without the supervisor", memory([relay.process.pid], "VmHWM"), "MiB")
