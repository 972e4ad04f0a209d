"""From saving a manifest to a running server's first answer by it."""

import random
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from clients import Relay
from sandbox import TIMEOUT, Sandbox
from table import Row, Target, check, timed

SAVES = 30


def measure(box: Sandbox) -> Iterator[Row]:
    def save(version: int) -> None:
        """Writes a new file and renames it, as many editors do."""
        manifest = 'extends = "codex"\ncli.stdin = "{{prompt}} by version ' + f'{version}"\n'
        box.write("home/.config/relay/providers.d/.mine.tmp", manifest).rename(folder / "mine.toml")

    def answer() -> object:
        arguments = {"task": "it", "provider": "mine", "workdir": str(box.work)}
        return relay.request("tools/call", {"name": Relay.TOOL, "arguments": arguments})[1]["structuredContent"][
            "output"
        ]

    def serve(version: int) -> None:
        save(version)
        deadline = time.monotonic() + TIMEOUT
        while (output := answer()) != f"did it by version {version}":
            check(output == f"did it by version {version - 1}" and time.monotonic() < deadline, output)

    folder = box.folder("home/.config/relay/providers.d")
    save(0)
    relay = Relay(box)
    check((first := answer()) == "did it by version 0", first)
    # A regular pause could fall into step with a timer of relay's.
    pauses = random.Random(0)
    delays = []
    for version in range(1, SAVES + 1):
        time.sleep(pauses.uniform(0.1, 0.4))
        delays.append(timed(partial(serve, version))[0])
    yield Row("From saving a manifest to an answer by it, median", median(delays), "ms", target=Target(150))
    yield Row(f"The same, worst of {SAVES}", max(delays), "ms", target=Target(150))
