"""Runs the measures and prints their table. Start it through benches/run, which takes the network away."""

import argparse
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from sandbox import Sandbox
from table import HEADING, WrongAnswer

# In the order of the table.
NAMES = (
    "start command delegation acp transcript detached reload sandbox "
    "repository flow flood catalog gateway recorder export listing"
)
MEASURES = {name: import_module(f"measures.{name}").measure for name in NAMES.split()}


def forget(program: Path) -> None:
    """Linux maps a file that was just written in larger pieces than one that it has read from disk, as it has Node."""
    with program.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> int:
    parser = argparse.ArgumentParser(usage="benches/run [MEASURE...]")
    parser.add_argument("relay", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("peers", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    options = parser.parse_args()
    if "RELAY_RIG_OFFLINE" not in os.environ:
        parser.error("start this through benches/run")
    if unknown := set(options.names) - MEASURES.keys():
        parser.error(f"unknown measure `{min(unknown)}`; choose from {', '.join(MEASURES)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    forget(options.relay)
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}\n\n{HEADING}", flush=True)
    missed = False
    for name in options.names or MEASURES:
        try:
            with Sandbox(options.relay.resolve(), options.peers) as box:
                for row in MEASURES[name](box):
                    print(row, flush=True)
                    missed |= row.missed
        except WrongAnswer as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            return 2
        # So that one measure's files are not written out during the next.
        os.sync()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
