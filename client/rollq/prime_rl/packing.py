"""Packs a step into prime-rl's micro-batches: one msgpack list of them for each data rank."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from ..batch import Batch
from ..errors import NoTokens
from ..records import Group, Segment
from .errors import BadSetup
from .trainer_setup import TrainerSetup

PAD_TOKEN = 1


@dataclass
class Counts:
    samples: int = 0  # Segments that go to the trainer.
    tokens: int = 0  # In those, without padding.
    filtered: int = 0  # Segments left out for an advantage of 0.
    cut: int = 0  # Samples that were longer than seq_len.
    cut_tokens: int = 0  # Sampled tokens that those lost.
    micro_batches: int = 0  # For each rank.


@dataclass(frozen=True)
class PackedStep:
    payloads: list[bytes]  # By rank.
    counts: Counts


@dataclass(frozen=True, eq=False)
class _Sample:
    segment: Segment
    advantage: float
    temperature: float
    env: str

    def __len__(self) -> int:
        return len(self.segment.token_ids)

    def cut_to(self, size: int) -> "_Sample":
        whole = self.segment
        part = Segment(whole.token_ids[:size], whole.mask[:size], whole.logprobs[:size])
        return replace(self, segment=part)

    def masked(self) -> "_Sample":
        return replace(self, segment=replace(self.segment, mask=np.zeros(len(self), np.bool_)))


_Bin = list[_Sample]


def _temperature_of(group: Group) -> float:
    """The trainer divides its logits by this, and compares the result with our logprobs."""
    temperature = float(group.sampling.get("temperature", 1))
    if temperature == 0:
        raise BadSetup(
            f'"{group.env}" is sampled at temperature 0, which the trainer would divide by. '
            "Raise it in the run's file."
        )
    if temperature != 1 and group.logprob_mode == "raw":
        raise BadSetup(
            f'"{group.env}" is sampled at temperature {temperature:g} with raw logprobs, and the '
            "trainer expects them after the temperature. Sample at 1, or start the servers with "
            '--logprobs-mode processed_logprobs and set logprob_mode = "processed".'
        )
    return temperature


def _samples_of(batch: Batch) -> Iterator[_Sample]:
    for group in batch.groups:
        temperature = _temperature_of(group)
        for rollout in group.rollouts:
            for segment in rollout.segments:
                yield _Sample(segment, rollout.advantage, temperature, group.env)


def _size_of(samples: _Bin) -> int:
    return sum(map(len, samples))


def _fill_bins(samples: list[_Sample], seq_len: int) -> list[_Bin]:
    """First fit, from the longest down."""
    room = np.full(len(samples), seq_len)
    bins: dict[int, _Bin] = {}
    for sample in sorted(samples, key=len, reverse=True):
        first = int(np.argmax(room >= len(sample)))
        room[first] -= len(sample)
        bins.setdefault(first, []).append(sample)
    return list(bins.values())


def _even_out(bins: list[_Bin], ranks: int, filler: _Sample) -> None:
    """Ranks meet in every backward pass, so each needs as many bins, and at least one."""
    while not bins or len(bins) % ranks:
        fullest = max((samples for samples in bins if len(samples) > 1), key=_size_of, default=None)
        if fullest:
            bins.append(fullest[1::2])
            del fullest[1::2]
        else:
            bins.append([filler])


def _deal(bins: list[_Bin], ranks: int) -> list[list[_Bin]]:
    """In rounds of bins of about one size, the largest going to the rank that has least."""
    bins = sorted(bins, key=_size_of, reverse=True)
    hands: list[list[_Bin]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for first in range(0, len(bins), ranks):
        for place, rank in enumerate(sorted(range(ranks), key=loads.__getitem__)):
            hands[rank].append(bins[first + place])
            loads[rank] += _size_of(bins[first + place])
    return hands


def _micro_batch(samples: _Bin, multiple: int) -> list[Any]:
    """The required fields of prime-rl's MicroBatch, in its order."""
    padding = -_size_of(samples) % multiple
    lengths = [len(sample) for sample in samples]
    lengths[-1] += padding  # It counts as the last sample's, though its positions start anew.
    blank = np.zeros(padding, np.float32)
    tail = Segment(np.full(padding, PAD_TOKEN, np.uint32), blank.astype(np.bool_), blank)
    parts = [*samples, _Sample(tail, advantage=0.0, temperature=1.0, env="")]

    def joined(arrays: Iterator[NDArray[Any]]) -> Any:
        return np.concatenate(list(arrays)).tolist()

    return [
        joined(part.segment.token_ids for part in parts),
        joined(part.segment.mask for part in parts),
        joined(np.where(part.segment.mask, part.advantage, 0.0) for part in parts),
        joined(part.segment.logprobs for part in parts),
        joined(np.arange(len(part)) for part in parts),
        lengths,
        joined(np.full(len(part), part.temperature) for part in parts),
        [name for part in parts for name in [part.env] * len(part)],
        lengths,
    ]


def _encode(bins: list[_Bin], multiple: int) -> bytes:
    packer = msgpack.Packer(use_single_float=True)  # The trainer's tensors hold no more.
    items = [packer.pack(_micro_batch(samples, multiple)) for samples in bins]
    return b"".join([packer.pack_array_header(len(items)), *items])


def pack(batch: Batch, setup: TrainerSetup) -> PackedStep:
    """Each segment is a sample. A step that is filtered whole still takes its turn, all masked."""
    found = list(_samples_of(batch))
    if not found:
        raise NoTokens("The run publishes no tokens. Start it without `tokens = false`.")
    kept = [sample for sample in found if sample.advantage or not setup.filter_zero_advantages]
    too_long = [sample for sample in kept if len(sample) > setup.seq_len]
    bins = _fill_bins([sample.cut_to(setup.seq_len) for sample in kept], setup.seq_len)
    tokens = sum(map(_size_of, bins))
    _even_out(bins, setup.ranks, min(found, key=len).cut_to(setup.seq_len).masked())
    counts = Counts(
        samples=len(kept),
        tokens=tokens,
        filtered=len(found) - len(kept),
        cut=len(too_long),
        cut_tokens=sum(int(sample.segment.mask[setup.seq_len :].sum()) for sample in too_long),
        micro_batches=len(bins) // setup.ranks,
    )
    return PackedStep([_encode(hand, setup.rank_size) for hand in _deal(bins, setup.ranks)], counts)
