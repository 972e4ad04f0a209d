"""Loading and linting a very large configuration folder."""

import json
from collections.abc import Iterator
from functools import partial

from sandbox import Sandbox
from table import Row, Target, check, interleaved

API = """extends: _openai-chat
description: Service NUMBER
vars:
  base_url: { default: "http://localhost/NUMBER/v1" }
  api_key: { env: SERVICE_NUMBER_KEY }
tests:
  address:
    given: { model: m, task: hi }
    expect: { url: "http://localhost/NUMBER/v1/chat/completions" }
"""

CLI = """description = "Agent NUMBER"
output = "jsonl"

[cli]
program = "codex"
args = ["--agent=NUMBER", { when = "model", then = "--model={{model}}" }]
stdin = "{{prompt}}"

[rules]
answer = { when."event.type" = "answer", text = "{{event.text}}" }
end = { when."event.type" = "end", done = true }

[tests.answers]
given.task = "hi"
reply = '''
{"type":"answer","text":"Hello"}
{"type":"end"}
'''
expect.output = "Hello"
"""

ROLE = f"""---
description: Role NUMBER
thinking: high
---
You are role NUMBER.
{"Read the code before you judge it, and say what you did not check. " * 15}
"""


def write_manifests(box: Sandbox, folder: str, count: int) -> None:
    for number in range(count):
        extension, manifest = ("toml", CLI) if number % 2 else ("yaml", API)
        box.write(f"{folder}/providers.d/p{number}.{extension}", manifest.replace("NUMBER", str(number)))


def measure(box: Sandbox) -> Iterator[Row]:
    for count in (1000, 10_000):
        write_manifests(box, str(count), count)
        for number in range(count):
            box.write(f"{count}/roles/r{number}.md", ROLE.replace("NUMBER", str(number)))
    _, bundled = box.time_relay("lint", "--json")

    def load(count: int) -> float:
        last = count - 1
        request = (f"--provider=p{last}", f"--role=r{last}", "hi")
        took, plan = box.time_relay("run", "--dry-run", "--json", "--config-dir", box.root / str(count), *request)
        check(all(text in json.dumps(plan) for text in (f"--agent={last}", f"You are role {last}.")), plan)
        return took

    def lint(count: int) -> float:
        took, report = box.time_relay("lint", "--json", "--config-dir", box.root / str(count))
        check(all(report[kind] == bundled[kind] + count for kind in ("providers", "roles", "tests")), report)
        return took

    for name, work in (("Load", load), ("Lint", lint)):
        small, large = interleaved(3, partial(work, 1000), partial(work, 10_000))
        yield Row(f"{name} 1,000 manifests and 1,000 roles", small, "ms", target=Target(500))
        yield Row(f"{name} ten times as many", large, "ms", ("1,000", small), Target(12, on_ratio=True))
