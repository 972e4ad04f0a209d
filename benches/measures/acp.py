"""One turn of an ACP agent that answers at once, as a whole command."""

import os
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from subprocess import DEVNULL

from processes import family, memory
from sandbox import Command, Sandbox, read_until, wait_for
from table import Row, Target, check, interleaved

ANSWER = b"The agent has answered."

# It starts no other program. Given the task `hold`, it first waits for a line from the pipe `gate`.
AGENT = r"""#!/bin/sh
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$1"; }
while read -r request; do
  id=${request#*'"id":'}
  case $request in
  *'"initialize"'*) reply '{"protocolVersion":1,"agentCapabilities":{}}' ;;
  *'"session/new"'*) reply '{"sessionId":"one"}' ;;
  *'"session/prompt"'*)
    case $request in *'"hold"'*) read -r _ <../gate ;; esac
    printf '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"one","update":%s}}\n' \
      '{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"The agent has answered."}}'
    reply '{"stopReason":"end_turn"}' ;;
  esac
done
"""


def measure(box: Sandbox) -> Iterator[Row]:
    box.make_small_repository()
    agent = box.write("bin/agent", AGENT)
    agent.chmod(0o755)
    box.write("home/.config/relay/providers.d/instant.toml", 'acp.program = "agent"\n')
    gate = box.pipe("gate")
    modules = box.peers / "acpx/node_modules"
    options = ("--agent", agent, "--format=quiet", "--no-fs", "--no-terminal")
    commands: list[Command] = [
        [box.relay, "run", "--provider=instant"],
        [modules / "node/bin/node", modules / "acpx/dist/cli.js", *options, "exec"],
    ]
    answers: list[list[float]] = [[], []]

    def turn(contender: int) -> float:
        started = time.perf_counter()
        process = box.start([*commands[contender], "it"], DEVNULL)
        read_until(process, ANSWER)
        answers[contender].append((time.perf_counter() - started) * 1000)
        check(process.wait() == 0, box.errors())
        return (time.perf_counter() - started) * 1000

    def peak(command: Command) -> float:
        process = box.start([*command, "hold"], DEVNULL)
        wait_for(lambda: any(map(box.is_agent, family(process.pid))), "the agent to start")
        # acpx also starts a short-lived process, which would be counted only by chance.
        early = family(process.pid, without=box.is_agent)
        time.sleep(1.5)
        peaks = {pid: memory([pid], "VmHWM") for pid in family(process.pid) if pid in early}
        os.write(gate, b"\n")
        while process.poll() is None:
            peaks = {pid: max(most, memory([pid], "VmHWM")) for pid, most in peaks.items()}
        read_until(process, ANSWER)
        check(process.returncode == 0 and all(peaks.values()), (peaks, box.errors()))
        return sum(peaks.values())

    ours, theirs = interleaved(7, partial(turn, 0), partial(turn, 1))
    yield Row("One turn of an ACP agent, start to exit", ours, "ms", ("acpx", theirs), Target(1 / 10, on_ratio=True))
    ours, theirs = (median(own[1:]) for own in answers)
    yield Row("The same until the answer is printed", ours, "ms", ("acpx", theirs))
    ours, theirs = interleaved(3, *(partial(peak, command) for command in commands), warm_up=0)
    yield Row("Peak memory in that turn", ours, "MiB", ("acpx", theirs), Target(1 / 5, on_ratio=True))
