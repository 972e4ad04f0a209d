"""Chat Completions through a gateway on one core. wrk and the mock model, an nginx, share another."""

import json
import os
import socket
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sandbox import Command, Sandbox
from table import Row, Target, check, interleaved

BENCHES = Path(__file__).parent.parent
ANSWER = "The mock has answered."
TOKEN = "benchmark-token-0123456789"
# The network namespace is new, so every port is free.
MOCK_PORT, PROXY_PORT = 8001, 8002
MOCK = f"http://127.0.0.1:{MOCK_PORT}"

TENSORZERO = f"""
gateway.disable_pseudonymous_usage_analytics = true
gateway.observability.enabled = false

[models.mock]
routing = ["mock"]
providers.mock = {{ type = "openai", model_name = "mock", api_base = "{MOCK}/whole", api_key_location = "none" }}
"""

PROXY = f"""
upstream mock {{ server 127.0.0.1:{MOCK_PORT}; keepalive 64; keepalive_requests 100000000; }}
server {{
  listen 127.0.0.1:{PROXY_PORT};
  location / {{ proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection ""; }}
}}
"""


def mock() -> str:
    """relay always asks for a stream, and the others for a whole reply."""
    head = {"id": "chatcmpl-1", "created": 1, "model": "mock"}
    usage = {"prompt_tokens": 250, "completion_tokens": 5, "total_tokens": 255}
    message = {"role": "assistant", "content": ANSWER}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    whole = json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    chunks: list[dict[str, object]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return f"""server {{
      listen 127.0.0.1:{MOCK_PORT};
      location /whole {{ default_type application/json; return 200 '{whole}'; }}
      location /stream {{ default_type text/event-stream; return 200 '{stream}'; }}
    }}"""


def on_core(index: int, *command: str | Path) -> Command:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index]), *command]


def start_nginx(box: Sandbox, core: int, port: int, servers: str) -> None:
    folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = box.write(
        f"nginx-{port}/nginx.conf",
        f"""user root root; daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 100000000; {folders} {servers} }}""",
    )
    nginx = box.start(on_core(core, box.peers / "bin/nginx", "-e", "stderr", "-p", config.parent, "-c", config))
    while nginx.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    check(False, box.errors())


def start_gateway(box: Sandbox, *command: str | Path) -> str:
    """Returns the address that it prints."""
    # RUST_LOG keeps TensorZero's log off stdout.
    gateway = box.start(on_core(0, *command), RELAY_TOKEN=TOKEN, LMSTUDIO_ENDPOINT=f"{MOCK}/stream", RUST_LOG="off")
    address = gateway.stdout.readline().decode().strip() if gateway.stdout else ""
    check(address.startswith("http://"), address or box.errors())
    return address.rstrip("/")


def requests_a_second(box: Sandbox, base_url: str, model: str) -> float:
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "word " * 200}]})
    options = ("--threads=1", "--connections=32", "--duration=2s", f"--script={BENCHES / 'load.lua'}")
    printed = box.run(
        on_core(-1, box.peers / "bin/wrk", *options, f"{base_url}/chat/completions"),
        LD_LIBRARY_PATH=":".join(map(str, box.peers.glob("deb/usr/lib/*-linux-*"))),
        BODY=body,
        ANSWER=ANSWER,
        RELAY_TOKEN=TOKEN,
    )
    right, wrong, microseconds = map(int, printed.split()[-3:])
    check(right > 0 and wrong == 0, printed)
    return right / microseconds * 1e6


def measure(box: Sandbox) -> Iterator[Row]:
    start_nginx(box, -1, MOCK_PORT, mock())
    start_nginx(box, 0, PROXY_PORT, PROXY)
    settings = box.write("no-history/relay.toml", "history.enabled = false\n")
    serve = (box.relay, "serve", "--listen=127.0.0.1:0")
    peer = (box.peers / "py/bin/python", BENCHES / "tensorzero_gateway.py", box.write("tensorzero.toml", TENSORZERO))
    gateways = [
        (start_gateway(box, *serve, "--config-dir", settings.parent) + "/v1", "lmstudio/mock"),
        (start_gateway(box, *serve) + "/v1", "lmstudio/mock"),
        (start_gateway(box, *peer), "tensorzero::model_name::mock"),
        (f"http://127.0.0.1:{PROXY_PORT}/whole", "mock"),
    ]
    off, on, tensorzero, nginx = interleaved(5, *(partial(requests_a_second, box, *it) for it in gateways))
    for history, rate, ratio in (("on", on, 1.2), ("off", off, 2)):
        target = Target(ratio, on_ratio=True, at_least=True)
        yield Row(f"Chat Completions, history {history}", rate, "req/s", ("TensorZero", tensorzero), target)
    yield Row("The same beside a bare proxy", off, "req/s", ("nginx", nginx))
