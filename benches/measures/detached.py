"""What 100 detached runs cost while they wait: for a silent agent, or for their turn."""

import ctypes
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from processes import children, family, memory, processor_seconds
from sandbox import Sandbox, wait_for
from table import Row, Target, check

RUNS = 100
# A waiting run looks for requests this often, so a shorter time could miss that.
SECONDS = 30
PR_SET_CHILD_SUBREAPER = 36

# How the runs wait, the settings, and how many agents start. By default nothing queues a detached run.
CASES = (
    ("whose agents are silent", "", RUNS),
    ("in a queue", "providers.codex.max_concurrency = 1\n", 1),
)


def measure(box: Sandbox) -> Iterator[Row]:
    box.make_small_repository()
    box.pipe("silence")
    for state, settings, agents in CASES:
        box.write("home/.config/relay/relay.toml", settings)
        with adopting_workers():
            started = [box.time_relay("run", "--json", "--detach", "repeat ../silence") for _ in range(RUNS)]
            ids = {outcome["run_id"] for _, outcome in started}
            size, share = idle_cost(box, agents)
            check(runs(box, "running") == ids, "a run did not wait")
        check(runs(box, "cancelled") >= ids, "a run was not cancelled")
        yield Row(f"Memory for each of {RUNS} detached runs {state}", size / RUNS, "MiB", target=Target(5))
        yield Row("Processor time of them all", share * 100, "% of a core", target=Target(1))


def idle_cost(box: Sandbox, agents: int) -> tuple[float, float]:
    """The PSS of relay's processes, and their share of one core, once that many agents have started."""
    wait_for(lambda: sum(map(box.is_agent, family(os.getpid()))) == agents, f"{agents} agents to start")
    time.sleep(2)
    pids = family(os.getpid(), without=box.is_agent)[1:]
    started, before = time.monotonic(), processor_seconds(pids)
    time.sleep(SECONDS)
    share = (processor_seconds(pids) - before) / (time.monotonic() - started)
    return memory(pids, "Pss"), share


def runs(box: Sandbox, status: str) -> set[str]:
    _, listed = box.time_relay("runs", "list", "--json", f"--status={status}", f"--limit={2 * RUNS}")
    return {run["run_id"] for run in listed["runs"]}


@contextmanager
def adopting_workers() -> Iterator[None]:
    """A worker outlives the relay that started it. It becomes this process's child, to be found and ended by its id."""
    prctl = ctypes.CDLL(None).prctl
    check(prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0, "cannot adopt the workers")
    try:
        yield
    finally:
        try:
            signal_each(children()[os.getpid()], signal.SIGTERM)
            wait_for(lambda: not children()[os.getpid()], "the workers to end")
        finally:
            signal_each(family(os.getpid())[1:], signal.SIGKILL)
            with suppress(ChildProcessError):
                while True:
                    os.wait()
            prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def signal_each(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
