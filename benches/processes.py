"""What /proc says of the processes that a measure started."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path


def children() -> defaultdict[int, list[int]]:
    """The living children of each process."""
    found = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        state, parent, *_ = read(stat).rpartition(") ")[2].split() or ["Z", "0"]
        if state != "Z":
            found[int(parent)].append(int(stat.parent.name))
    return found


def family(pid: int, without: Callable[[int], bool] = lambda _: False) -> list[int]:
    """A process and then its descendants, less those that `without` names and all below them."""
    below, found = children(), [pid]
    for member in found:
        found.extend(child for child in below[member] if not without(child))
    return found


def command_line(pid: int) -> list[str]:
    return read(Path(f"/proc/{pid}/cmdline")).split("\0")[:-1]


def memory(pids: list[int], field: str = "VmRSS") -> float:
    """Their sum in MiB. The field is `VmRSS`, `VmHWM` or `Pss`."""
    name = "smaps_rollup" if field == "Pss" else "status"
    lines = (line for pid in pids for line in read(Path(f"/proc/{pid}/{name}")).splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def processor_seconds(pids: list[int]) -> float:
    """From the clock that `clock_getcpuclockid` would name, as /proc counts only in steps of 10 ms."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def read(path: Path) -> str:
    """Nothing if the process has ended meanwhile."""
    try:
        return path.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""
