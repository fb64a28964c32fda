"""GRPO on the CPU: rollq supplies scored groups, torch takes one step on each batch, and llama.cpp
is restarted on the new weights. docs/training-example.md has the commands and the results."""

import argparse
import json
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from llama_server import LlamaServer
from to_gguf import download, read_metadata, write_gguf
from transformers import AutoModelForCausalLM

import rollq

CLIP = 0.2


def recompute_logprobs(model: Any, token_ids: torch.Tensor, prompt_length: int) -> torch.Tensor:
    """The logprob of each token after the prompt, for rows that share that prompt.

    The prompt is most of every row, so it goes through the model once and the rows share its cache.
    Padding is on the right, where causal attention hides it.
    """
    cache = model.base_model(token_ids[:1, : prompt_length - 1], use_cache=True).past_key_values
    cache.batch_repeat_interleave(len(token_ids))
    logits = model(token_ids[:, prompt_length - 1 : -1], past_key_values=cache).logits
    sampled = token_ids[:, prompt_length:, None]
    logprobs: torch.Tensor = logits.log_softmax(-1).gather(-1, sampled).squeeze(-1)
    return logprobs


def train_on(batch: rollq.Batch, model: Any, optimizer: torch.optim.Optimizer) -> torch.Tensor:
    """Takes one step. Returns, per sampled token, the trainer's logprob less the stream's."""
    sampled_tokens = int(batch.packed().loss_mask.sum())
    gaps = []
    for group in batch.groups:
        arrays = rollq.Batch(batch.step, [group]).padded()
        prompt_length = int(arrays.loss_mask[0].argmax())
        mask = torch.from_numpy(arrays.loss_mask[:, prompt_length:])
        stream_logprobs = torch.from_numpy(arrays.logprobs[:, prompt_length:])
        advantages = torch.from_numpy(arrays.advantages)[:, None]

        # A group whose rewards are all equal teaches nothing, so it is only measured.
        with torch.set_grad_enabled(bool(advantages.any())):
            logprobs = recompute_logprobs(model, torch.from_numpy(arrays.token_ids), prompt_length)
            gap = logprobs - stream_logprobs
            ratio = gap.exp()
            gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            loss = -gain[mask].sum() / sampled_tokens
        if loss.requires_grad:
            torch.autograd.backward(loss)
        gaps.append(gap.detach()[mask])

    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return torch.cat(gaps)


def report(kind: str, step: int, groups: list[rollq.Group], **figures: float) -> None:
    """Prints one JSON line, which plot.py reads."""
    rollouts = [
        {"reward": rollout.reward, "reply": rollout.completion[-1]["content"], "gold": group.answer}
        for group in groups
        for rollout in group.rollouts
    ]
    print(json.dumps({"kind": kind, "step": step, **figures, "rollouts": rollouts}), flush=True)


def report_evals(feed: rollq.Feed) -> None:
    for ended in feed.evals():
        report(ended.kind, ended.step, ended.groups, failed=ended.failed)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Train SmolLM2 with GRPO from a rollq run.")
    parser.add_argument("--redis", default="redis://127.0.0.1:6379", metavar="URL")
    parser.add_argument("--run", default="grpo", help="the run's name")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--port", type=int, default=8080, help="for llama.cpp's server")
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    parser.add_argument("--output", type=Path, default=Path("outputs/grpo"))
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    folder = download(args.model)
    metadata = read_metadata(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), args.learning_rate, fused=True)

    # With one slot, a group's rollouts follow each other and reuse the cached prompt. With 32-bit
    # floats throughout, the server computes what the trainer does.
    options = ["--parallel", "1", "--ctx-size", "1024", "--threads", str(torch.get_num_threads())]
    options += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    server = LlamaServer(args.port, options, args.output / "llama-server.log")

    def serve_present_weights() -> None:
        weights = {name: values.detach().numpy() for name, values in model.named_parameters()}
        write_gguf(args.output / "model.gguf", metadata, weights)
        server.load(args.output / "model.gguf")

    with ExitStack() as cleanup:
        cleanup.callback(server.stop)
        feed = cleanup.enter_context(rollq.Feed(args.redis, args.run))
        serve_present_weights()
        feed.announce(0)  # Refused if the run is further on than these weights.
        started = time.monotonic()
        for batch in feed:
            gap = train_on(batch, model, optimizer).abs()
            serve_present_weights()
            feed.announce(batch.step)
            report_evals(feed)
            report(
                "train",
                batch.step,
                batch.groups,
                seconds=time.monotonic() - started,
                tokens=len(gap),
                mean_logprob_gap=gap.mean().item(),
                max_logprob_gap=gap.max().item(),
            )
        feed.wait_until_complete()
        report_evals(feed)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped too.
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit("Training was interrupted.") from None
    except rollq.Error as error:
        raise SystemExit(str(error)) from None
