"""MCP over stdio: to any server, to relay, and to the peer that it is held against."""

import json
from pathlib import Path
from typing import Any

from sandbox import Command, Sandbox
from table import check, timed


def line(method: str, params: object, number: int | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return json.dumps({key: value for key, value in message.items() if value is not None}).encode() + b"\n"


class Client:
    def __init__(self, box: Sandbox, command: Command) -> None:
        self.process = box.start(command)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.requests = 0
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.input.write(line("notifications/initialized", {}))

    def request(self, method: str, params: object) -> tuple[float, Any]:
        """How long the answer took, and its result."""
        self.requests += 1
        request = line(method, params, self.requests)
        took, answer = timed(lambda: self.exchange(request))
        reply = json.loads(answer or "{}")
        check(reply.get("id") == self.requests and "result" in reply, answer)
        return took, reply["result"]

    def exchange(self, request: bytes) -> bytes:
        self.input.write(request)
        self.input.flush()
        answer = self.output.readline()
        # A server that has reloaded says that its lists have changed.
        while b'/list_changed"' in answer:
            answer = self.output.readline()
        return answer


class Relay(Client):
    TOOL = "delegate"

    def __init__(self, box: Sandbox) -> None:
        super().__init__(box, [box.relay, "mcp"])

    def delegate(self, folder: Path, edited: str | None = None) -> float:
        task = f"edit {edited}" if edited else f"task {self.requests}"
        arguments = {"task": task, "workdir": str(folder)}
        took, result = self.request("tools/call", {"name": self.TOOL, "arguments": arguments})
        outcome = result["structuredContent"]
        check((outcome["status"], outcome["output"]) == ("success", f"did {task}"), outcome)
        check(outcome["files_changed"] == ([edited] if edited else []) and not outcome["meta"]["warnings"], outcome)
        self.log = Path(outcome["meta"]["log_file"])
        check(self.log.is_file(), outcome)
        return took


class Peer(Client):
    NAME = "codex-mcp-server"
    TOOL = "codex"

    def __init__(self, box: Sandbox) -> None:
        super().__init__(box, ["node", box.peers / "npm/node_modules/codex-mcp-server/dist/index.js"])

    def attempt(self, folder: Path) -> tuple[float, bool]:
        """How long a delegation took, and whether its answer came back."""
        task = f"task {self.requests}"
        arguments = {"prompt": task, "workingDirectory": str(folder)}
        took, result = self.request("tools/call", {"name": self.TOOL, "arguments": arguments})
        return took, f'"did {task}"' in result["content"][0]["text"]

    def delegate(self, folder: Path) -> float:
        took, answered = self.attempt(folder)
        check(answered, f"none from {self.NAME}")
        return took
