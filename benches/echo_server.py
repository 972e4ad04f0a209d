"""An MCP server that answers each request at once, with its params."""

import json
import sys

for text in sys.stdin.buffer:
    request = json.loads(text)
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": request["params"]}
        sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
        sys.stdout.buffer.flush()
