"""What `relay record` adds to a round trip, and its memory over a long session."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

from clients import Client
from processes import memory
from sandbox import Sandbox
from table import Row, Target, check

SERVER = (sys.executable, "-B", str(Path(__file__).parent.parent / "echo_server.py"))
CALLS, TURN = 200_000, 1000


def call_params(number: int) -> dict[str, object]:
    return {"name": "echo", "arguments": {"number": number, "text": "some words " * 10}}


def round_trip(client: Client) -> float:
    params = call_params(client.requests)
    took, result = client.request("tools/call", params)
    check(result == params, result)
    return took


def measure(box: Sandbox) -> Iterator[Row]:
    recorded, direct = Client(box, [box.relay, "record", "--", *SERVER]), Client(box, SERVER)
    ours: list[float] = []
    theirs: list[float] = []
    peaks = []
    while len(ours) < CALLS:
        ours += (round_trip(recorded) for _ in range(TURN))
        theirs += (round_trip(direct) for _ in range(TURN))
        if len(ours) in (CALLS // 10, CALLS):
            peaks.append(memory([recorded.process.pid], "VmHWM"))
    _, [stored] = box.time_relay("recordings", "list", "--json")
    check(stored["messages"] == 2 * recorded.requests + 1, stored)

    yield Row("Added by the recorder to a round trip, median", median(ours) - median(theirs), "ms", target=Target(0.15))
    yield Row("The same, mean", mean(ours) - mean(theirs), "ms", target=Target(0.15))
    early, late = peaks
    yield Row(f"The recorder's peak memory, {CALLS:,} calls", late, "MiB", (f"{CALLS // 10:,}", early), Target(10))
