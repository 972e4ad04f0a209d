"""Converts a SmolLM2 model to llama.cpp's GGUF with only the standard library.

usage: to_gguf.py MODEL_FOLDER OUTPUT
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ALIGNMENT = 32
F32, BF16 = 0, 30
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3
VALUE_TYPES = {int: 4, float: 6, bool: 7, str: 8, list: 9}
INT32 = 5

TENSOR_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


class Tensor(NamedTuple):
    name: str
    shape: list[int]
    kind: int
    data: bytes


def read_metadata(folder: Path) -> dict[str, Any]:
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return {
        "general.architecture": "llama",
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
        "llama.rope.dimension_count": config["hidden_size"] // config["num_attention_heads"],
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": sorted(vocabulary, key=vocabulary.get),
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if token in special else NORMAL_TOKEN for token in range(len(vocabulary))
        ],
        "tokenizer.ggml.merges": [
            pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]
        ],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": chat["chat_template"],
    }


def read_tensors(path: Path, head_size: int) -> Iterator[Tensor]:
    raw = path.read_bytes()
    base = 8 + int.from_bytes(raw[:8], "little")
    for name, entry in json.loads(raw[8:base]).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            sys.exit(f"{path}: {name} is {entry['dtype']}, and only BF16 can be converted")
        start, end = entry["data_offsets"]
        data, shape = raw[base + start : base + end], entry["shape"]
        if "q_proj" in name or "k_proj" in name:
            data = interleave(data, shape[0], head_size)
        if len(shape) == 1:
            yield Tensor(rename(name), shape, F32, widen(data))
        else:
            yield Tensor(rename(name), shape, BF16, data)


def rename(name: str) -> str:
    for theirs, ours in TENSOR_NAMES.items():
        name = name.replace(theirs, ours)
    return name


def interleave(data: bytes, rows: int, head_size: int) -> bytes:
    """llama.cpp rotates neighbouring rows, where the original pairs the two halves of a head."""
    width, half = len(data) // rows, head_size // 2
    order = (head + row + offset for head in range(0, rows, head_size) for row in range(half) for offset in (0, half))
    return b"".join(data[row * width : (row + 1) * width] for row in order)


def widen(data: bytes) -> bytes:
    """A BF16 number is the upper half of an F32."""
    return b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))


def encode(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kind = VALUE_TYPES[str] if isinstance(value[0], str) else INT32
        return struct.pack("<IQ", kind, len(value)) + b"".join(map(encode, value))
    return struct.pack({int: "<I", float: "<f", bool: "<?"}[type(value)], value)


def pad(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def convert(folder: Path, output: Path) -> None:
    metadata = read_metadata(folder)
    head_size = metadata["llama.rope.dimension_count"]
    tensors = list(read_tensors(folder / "model.safetensors", head_size))

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        header += encode(key) + encode(VALUE_TYPES[type(value)]) + encode(value)
    offset = 0
    for name, shape, kind, data in tensors:
        layout = f"<I{len(shape)}QIQ"
        header += encode(name) + struct.pack(layout, len(shape), *reversed(shape), kind, offset)
        offset += len(pad(data))
    with output.open("wb") as file:
        file.write(pad(header))
        file.writelines(pad(tensor.data) for tensor in tensors)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
