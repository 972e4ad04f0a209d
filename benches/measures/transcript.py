"""From a backend's line to its text in another process's `relay runs transcript --follow`."""

import json
import os
import random
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from subprocess import DEVNULL

from processes import family
from sandbox import Sandbox, read_until, wait_for
from table import Row, Target, check, timed

LINES = 150


def measure(box: Sandbox) -> Iterator[Row]:
    lines = box.pipe("lines")
    run = box.start([box.relay, "run", "repeat ../lines"], DEVNULL)
    wait_for(lambda: any(map(box.is_agent, family(run.pid))), "the agent to start")
    follower = box.start([box.relay, "runs", "transcript", "--follow"])

    def show(text: str) -> None:
        event = {"type": "item.completed", "item": {"id": text, "type": "agent_message", "text": text}}
        os.write(lines, json.dumps(event).encode() + b"\n")
        read_until(follower, text.encode())

    show("The follower has caught up.")
    # A regular pause could fall into step with a timer of relay's.
    pauses = random.Random(0)
    delays = []
    for number in range(LINES):
        time.sleep(pauses.uniform(0, 0.15))
        delays.append(timed(partial(show, f"This is line {number}."))[0])
    os.write(lines, b"\n")
    read_until(follower, b"success")
    check(run.wait() == follower.wait() == 0, box.errors())
    yield Row("From a backend's line to `transcript --follow`, median", median(delays), "ms", target=Target(50))
    yield Row(f"The same, worst of {LINES}", max(delays), "ms", target=Target(50))
