"""The pages in which a host lists its examples."""

import asyncio
from types import SimpleNamespace

import pytest

from rollq.host.episodes import Episodes
from rollq.host.interface import Lost
from rollq.host.kinds import gym


def new_host():
    def make():
        return SimpleNamespace(reset=print, step=print, num_examples=3)

    return Episodes(gym.adapt(make(), make))


def test_a_host_that_was_restarted_between_pages_does_not_end_the_data():
    host = new_host()
    pages = [asyncio.run(host.examples("train", first, 2)) for first in (True, False, False)]
    assert [len(page) for page in pages] == [2, 1, 0]
    with pytest.raises(Lost, match="restarted"):
        asyncio.run(new_host().examples("train", False))
