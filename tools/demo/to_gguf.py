"""Convert a SmolLM2 checkpoint to GGUF, the file that llama.cpp serves.

    python to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf

conda-forge's llama.cpp has no converter, and its gguf package does not install under pixi, so this
writes the container (version 3) itself. It covers SmolLM2's architecture and tokenizer only; for
other models, use convert_hf_to_gguf.py from llama.cpp's source.
"""

import argparse
import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches numpy bfloat16, in which the weights are published.
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

ALIGNMENT = 32
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = range(4, 10)  # Types of metadata values.
FLOAT32_TENSOR = 0
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3
TENSOR_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "post_attention_layernorm": "ffn_norm",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "lm_head": "output",
}


def download(model: str) -> Path:
    """The folder that holds `model`, which is a folder or a name on the Hugging Face Hub."""
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "tokenizer*.json", "model.safetensors"]
    return Path(snapshot_download(model, allow_patterns=files))


def read_metadata(folder: Path) -> dict[str, Any]:
    config, tokenizer, tokenizer_config = (
        json.loads((folder / name).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    if config["model_type"] != "llama" or config["vocab_size"] != 49152:
        raise SystemExit(f"{folder} is not a SmolLM2 model. Use llama.cpp's own converter.")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    return {
        "general.architecture": "llama",
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [
            CONTROL_TOKEN if token in special else NORMAL_TOKEN for token in tokens
        ],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": tokenizer_config["chat_template"],
    }


def encode_text(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def encode_value(value: Any) -> bytes:
    match value:
        case bool():
            return struct.pack("<I?", BOOL, value)
        case int():
            return struct.pack("<II", UINT32, value)
        case float():
            return struct.pack("<If", FLOAT32, value)
        case str():
            return struct.pack("<I", STRING) + encode_text(value)
        case [int(), *_]:
            return struct.pack(f"<IIQ{len(value)}i", ARRAY, INT32, len(value), *value)
        case _:
            head = struct.pack("<IIQ", ARRAY, STRING, len(value))
            return head + b"".join(map(encode_text, value))


def convert_tensor(name: str, values: NDArray[Any], head_size: int) -> tuple[str, NDArray[Any]]:
    for old, new in TENSOR_NAMES.items():
        name = name.replace(old, new)
    if name.endswith(("attn_q.weight", "attn_k.weight")):
        # Rotary embedding pairs each head's two halves in transformers, and neighbours here.
        halves = values.reshape(-1, 2, head_size // 2, values.shape[1])
        values = halves.swapaxes(1, 2).reshape(values.shape)
    return name, np.ascontiguousarray(values, dtype="<f4")


def write_gguf(path: Path, metadata: dict[str, Any], weights: Mapping[str, NDArray[Any]]) -> None:
    """Write `weights`, named as in transformers, at 32 bits. The file is replaced atomically."""
    head_size = metadata["llama.embedding_length"] // metadata["llama.attention.head_count"]
    tensors = dict(convert_tensor(name, values, head_size) for name, values in weights.items())
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(metadata)))
        for key, value in metadata.items():
            file.write(encode_text(key) + encode_value(value))
        offset = 0
        for name, values in tensors.items():
            shape = struct.pack(f"<I{values.ndim}Q", values.ndim, *reversed(values.shape))
            place = struct.pack("<IQ", FLOAT32_TENSOR, offset)
            file.write(encode_text(name) + shape + place)
            offset += values.nbytes + -values.nbytes % ALIGNMENT
        for values in tensors.values():
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(values.data)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert a SmolLM2 checkpoint to GGUF.")
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    folder = download(args.model)
    write_gguf(args.output, read_metadata(folder), load_file(folder / "model.safetensors"))


if __name__ == "__main__":
    main()
