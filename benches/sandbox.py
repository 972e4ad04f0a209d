"""A throw-away home and an environment made from nothing, in which the only agent CLI is a fake."""

import json
import os
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from processes import command_line
from table import check, timed

Command = Sequence[str | Path]

# After this many seconds, what has not happened is a wrong answer.
TIMEOUT = 30

# Answers as `codex exec --json` does, and repeats the task: from stdin, or else its last argument.
# The task `edit FILE` adds a line to that file, and `repeat PIPE` prints its lines up to an empty one.
FAKE_CODEX = """#!/bin/sh
read -r task
[ -n "$task" ] || for task; do :; done
case $task in "edit "*) echo edited >>"${task#edit }" ;; esac
echo '{"type":"thread.started","thread_id":"01a2ac67-45da-7323-8f87-48db03779eeb"}'
case $task in "repeat "*) while read -r line && [ -n "$line" ]; do echo "$line"; done <"${task#repeat }" ;; esac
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

    def pipe(self, name: str) -> int:
        """Makes a named pipe and holds it open, so that its reader waits for each line."""
        os.mkfifo(self.root / name)
        descriptor = os.open(self.root / name, os.O_RDWR)
        self.callback(os.close, descriptor)
        return descriptor

    def make_small_repository(self) -> None:
        """Commits 100 files in the working folder, and then edits one."""
        for number in range(100):
            self.write(f"work/{number // 10}/{number}.txt", f"line {number}\n" * 100)
        # Git reads a file again each time if it is as new as the index.
        time.sleep(1)
        author = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost")
        for command in (["init"], ["add", "."], [*author, "commit", "--message=First"]):
            self.run(["git", *command])
        self.write("work/0/0.txt", "edited\n")

    def is_agent(self, pid: int) -> bool:
        """Whether the process is a shell that runs one of the fakes."""
        words = command_line(pid)
        return len(words) > 1 and words[0] == "/bin/sh" and Path(words[1]).parent == self.codex.parent

    def errors(self) -> str:
        """The end of what the started processes have written to stderr."""
        return (self.root / "stderr.log").read_text()[-500:]

    def start(self, command: Command, stdin: int = subprocess.PIPE, /, **variables: str) -> subprocess.Popen[bytes]:
        with (self.root / "stderr.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                env=self.environment | variables,
                cwd=self.work,
                stdin=stdin,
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


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        check(time.monotonic() < deadline, f"waited {TIMEOUT} s for {what}")
        time.sleep(0.05)


def read_until(process: subprocess.Popen[bytes], text: bytes) -> None:
    """Returns as soon as the process has printed the text, with or without the end of its line."""
    assert process.stdout
    printed = b""
    while text not in printed:
        is_ready = select.select([process.stdout], [], [], TIMEOUT)[0]
        more = os.read(process.stdout.fileno(), 65536) if is_ready else b""
        check(bool(more), (text, printed))
        printed += more
