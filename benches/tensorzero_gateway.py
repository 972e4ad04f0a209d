"""Starts the gateway inside TensorZero's wheel, prints its address, and serves until stdin closes."""

import sys
from types import SimpleNamespace

import tensorzero  # type: ignore[import-not-found]

client = tensorzero.patch_openai_client(SimpleNamespace(), config_file=sys.argv[1], async_setup=False)
print(client.base_url, flush=True)
sys.stdin.read()
