"""A throw-away home and an environment made from nothing, in which the only agent CLI is a fake."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from table import check, timed

Command = Sequence[str | Path]

# Answers as `codex exec --json` does, and repeats the task: from stdin, or else its last argument.
# The task `edit FILE` adds a line to that file.
FAKE_CODEX = """#!/bin/sh
read -r task
[ -n "$task" ] || for task; do :; done
case $task in "edit "*) echo edited >>"${task#edit }" ;; esac
echo '{"type":"thread.started","thread_id":"01a2ac67-45da-7323-8f87-48db03779eeb"}'
[ ! -f output.jsonl ] || cat output.jsonl
printf '{"type":"item.completed","item":{"id":"item_0","type":"agent_message","text":"did %s"}}\\n%s\\n' \\
  "$task" '{"type":"turn.completed","usage":{"input_tokens":22,"output_tokens":14}}'
"""


class Sandbox(ExitStack):
    """Leaving it ends the processes that it started, and removes its files."""

    def __init__(self, relay: Path, peers: Path) -> None:
        super().__init__()
        self.relay, self.peers = relay, peers
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=peers)))
        self.work = self.folder("work")
        self.codex = self.write("bin/codex", FAKE_CODEX)
        self.codex.chmod(0o755)
        for name in ("cat", "git", "node", "taskset"):
            (self.root / "bin" / name).symlink_to(shutil.which(name) or name)
        self.environment = {
            "HOME": str(self.folder("home")),
            "TMPDIR": str(self.folder("tmp")),
            "PATH": str(self.root / "bin"),
            "RELAY_SEARCH_PATH": "",
        }

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def start(self, command: Command, **variables: str) -> subprocess.Popen[bytes]:
        with (self.root / "stderr.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                env=self.environment | variables,
                cwd=self.work,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.callback(stop, process)
        return process

    def run(self, command: Command, stdin: bytes = b"", **variables: str) -> bytes:
        """What a command printed. It must succeed."""
        environment = self.environment | variables
        ended = subprocess.run(command, env=environment, cwd=self.work, input=stdin, capture_output=True)
        check(ended.returncode == 0, (command, ended.stderr, ended.stdout))
        return ended.stdout

    def time_relay(self, *arguments: str | Path, **variables: str) -> tuple[float, Any]:
        """How long a command of relay's took, and the JSON that it printed."""
        took, printed = timed(lambda: self.run([self.relay, *arguments], b"", **variables))
        return took, json.loads(printed)


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.communicate()


def memory(pid: int, field: str = "VmRSS", descendants: bool = True) -> float:
    """In MiB, summed over a process and its descendants. The field is `VmRSS`, `VmHWM` or `Pss`."""
    folder = Path(f"/proc/{pid}")
    lines = (folder / ("smaps_rollup" if field == "Pss" else "status")).read_text().splitlines()
    own = sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024
    return own + sum(memory(child, field) for child in children(pid) if descendants)


def children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parent = stat.read_text().rpartition(") ")[2].split()[1]
        except OSError:  # It has ended meanwhile.
            continue
        if int(parent) == pid:
            found.append(int(stat.parent.name))
    return found
