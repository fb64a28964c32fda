"""One step of plain SGD on a step's whole rollouts, from the definition, in vLLM's Python.

python gradient.py REDIS_URL STEP BEFORE AFTER RATE prints how far AFTER is from that result, and
from the result if the sampler's logprobs were ignored, as shares of the step's length."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM

import rollq

CLIP = 0.2
url, step, before, after, rate = sys.argv[1:]
batch = rollq.Feed(url, "test").take(int(step))
temperature = batch.groups[0].sampling["temperature"]


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def stepped(uses_sampler):
    model, loss, tokens = AutoModelForCausalLM.from_pretrained(before), 0, 0
    for rollout in batch.rollouts:
        for segment in () if rollout.truncated else rollout.segments:
            ids, mask = torch.tensor(segment.token_ids.tolist()), torch.tensor(segment.mask[1:])
            every = (model(ids[None, :-1]).logits[0] / temperature).log_softmax(-1)
            ours = every.gather(1, ids[1:, None])[:, 0][mask]
            theirs = torch.tensor(segment.logprobs[1:])[mask] if uses_sampler else ours.detach()
            ratio = (ours - theirs).exp()
            clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
            loss -= torch.min(ratio * rollout.advantage, clipped * rollout.advantage).sum()
            tokens += len(ours)
    (loss / tokens).backward()
    return -float(rate) * flat(weight.grad for weight in model.parameters())


start, end = (flat(AutoModelForCausalLM.from_pretrained(f).parameters()) for f in (before, after))
print(json.dumps([float((end - start - s).norm() / s.norm()) for s in map(stepped, (True, False))]))
