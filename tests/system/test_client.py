"""The Python client, against real runs."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from redis import ResponseError

import rollq as client
from harness import TIMEOUT, free_port, wait_until
from servers import DURABLE

RUN_FILE = """
model = "sim"
max_steps = 4
batch_size = 8
rollouts_per_example = 2
max_async_level = 0
{top}
[[env]]
id = "bio-search-l2"
args = {{ data = "sample" }}
{tables}
"""
RUN, POLICY = "rollq:{t}:run", "rollq:{t}:policy"


@pytest.fixture
def start_run(rollq, redis_server, start_sim, tmp_path):
    def start(*flags, top="", tables="", redis=redis_server):
        (tmp_path / "t.toml").write_text(RUN_FILE.format(top=top, tables=tables))
        sim = start_sim("--tokens", 12)
        return rollq.start(
            "run", "t.toml", "--workers", 1, "--redis", redis.url, "-b", sim.url, *flags
        )

    return start


@pytest.fixture
def feed(redis_server):
    with client.Feed(redis_server.url, "t") as feed:
        yield feed


def train(feed, *steps):
    batches = []
    for step in steps:
        batches.append(feed.take(step, timeout=TIMEOUT))
        feed.announce(step)
    return batches


def examples(*batches):
    return sorted(group.example for batch in batches for group in batch.groups)


def test_a_feed_made_before_the_run_paces_it_to_the_end(feed, start_run):
    with pytest.raises(client.Timeout, match='no run "t"'):
        feed.take(1, timeout=0)
    run = start_run()
    seen = []
    for batch in feed.steps(timeout=TIMEOUT):
        seen.append((batch.step, {(group.version, group.model) for group in batch.groups}))
        feed.announce(batch.step, model=f"lora-{batch.step}")
    assert seen == [(1, {(0, "sim")})] + [(s + 1, {(s, f"lora-{s}")}) for s in (1, 2, 3)]
    feed.wait_until_complete(TIMEOUT)
    run.wait()


def test_arrays_hold_the_servers_tokens_and_logprobs(feed, start_run):
    start_run()
    batch = feed.take(1, timeout=TIMEOUT)
    padded, packed = batch.padded(pad_token_id=7), batch.packed()
    assert len(batch.rewards) == len(padded.token_ids) == 8
    for row, rollout in enumerate(batch.rollouts):
        assert padded.loss_mask[row].sum() == rollout.usage["output_tokens"]
    for arrays in padded, packed:
        # The simulator derives each logprob from its token's id.
        expected = np.where(arrays.loss_mask, -(arrays.token_ids % 1000 + 1) / 1000, 0)
        assert np.array_equal(arrays.logprobs, expected.astype(np.float32))
        assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays)
    rewards = batch.rewards.reshape(4, 2)
    assert np.array_equal(padded.advantages, (rewards - rewards.mean(1, keepdims=True)).ravel())


def test_ranks_get_equal_disjoint_shares(feed, start_run):
    start_run()
    whole = [group.seq for group in feed.take(1, timeout=TIMEOUT).groups]
    shares = [[group.seq for group in feed.take(1, rank, 2).groups] for rank in (0, 1)]
    assert shares == [whole[:2], whole[2:]]
    with pytest.raises(client.UnevenShares, match="4 groups do not divide among 3 ranks"):
        feed.take(1, 0, 3)
    with pytest.raises(ValueError, match="below world_size"):
        feed.take(1, 2, 2)


def test_steps_and_versions_out_of_reach_are_refused(feed, start_run):
    start_run(tables="[redis]\nkeep_steps = 1")
    train(feed, 1, 2)
    wait_until(lambda: feed.info().trimmed >= 1, "trimming")
    with pytest.raises(client.StepTrimmed, match=r"rewind\(0\)"):
        feed.take(1)
    with pytest.raises(client.Timeout, match="version announced: 2"):
        feed.take(4, timeout=0)
    for step in 0, 5:
        with pytest.raises(client.BadStep, match="has steps 1 to 4"):
            feed.take(step)
    for version in 1, 4:
        with pytest.raises(client.BadVersion):
            feed.announce(version)
    with pytest.raises(client.BadStep):
        feed.rewind(4)
    feed.announce(2)


def test_a_rewind_stops_other_ranks_until_they_rejoin(feed, start_run, redis_server):
    start_run()
    _, discarded = train(feed, 1), feed.take(2, timeout=TIMEOUT)
    with client.Feed(redis_server.url, "t") as other:
        other.take(2)
        assert feed.rewind(1) == 1
        for call in lambda: other.take(2), lambda: other.announce(1):
            with pytest.raises(client.Rewound, match="rejoin"):
                call()
        assert other.rejoin().generation == 1
        feed.announce(1)
        again = next(other.steps(timeout=TIMEOUT))
    assert again.step == 2
    assert {group.generation for group in again.groups} == {1}
    assert examples(again) == examples(discarded)


def test_iteration_begins_after_start_step(feed, start_run):
    start_run(top="start_step = 2")
    feed.announce(2)
    assert next(iter(feed)).step == 3


def test_evaluation_rounds_are_returned_once_each(feed, start_run):
    run = start_run(
        tables="[eval]\ninterval = 4\nnum_examples = 3\nrollouts_per_example = 2\n"
        'eval_base_model = true\n[[eval.env]]\nid = "bio-search-l2"\nargs = { data = "sample" }'
    )
    rounds = wait_until(feed.evals, "the first round")
    train(feed, 1, 2, 3, 4)
    feed.wait_until_complete(TIMEOUT)
    rounds += feed.evals()
    assert [(r.kind, r.step, r.done, len(r.groups), r.max_version) for r in rounds] == [
        ("eval", 0, 3, 3, 0),
        ("eval", 4, 3, 3, 4),
    ]
    rewards = [rollout.reward for group in rounds[1].groups for rollout in group.rollouts]
    assert list(rounds[1].mean_rewards.values()) == [pytest.approx(sum(rewards) / 6)]
    assert feed.evals() == []
    run.wait()


def test_a_run_without_tokens_gives_rewards_but_no_arrays(feed, start_run):
    start_run("--no-trainer", tables="[inference]\ntokens = false").wait()
    assert [len(batch.rewards) for batch in feed] == [8] * 4
    with pytest.raises(client.NoTokens, match="tokens = true"):
        feed.take(1).padded()


def test_a_failed_run_raises_its_reason(feed, rollq, redis_server, start_sim, tmp_path):
    (tmp_path / "t.toml").write_text(RUN_FILE.format(top="", tables=""))
    sim = start_sim("--dialect", "openai")
    rollq("run", "t.toml", "--redis", redis_server.url, "-b", sim.url, status=None)
    with pytest.raises(client.RunFailed, match="tokens"):
        feed.take(1, timeout=0)


def test_a_newer_format_or_another_run_of_the_same_name_is_refused(feed, start_run, redis_server):
    start_run("--no-trainer").wait()
    feed.take(1)
    redis_server.client.hset(RUN, "format", client.FORMAT + 1)
    with pytest.raises(client.UnsupportedFormat, match="Upgrade"):
        feed.take(1)
    redis_server.client.flushall()
    start_run("--no-trainer").wait()
    with pytest.raises(client.Rewound, match="created anew"):
        feed.take(1)


def test_it_rides_out_a_restart_of_redis(start_run, start_redis, caplog):
    redis = start_redis(*DURABLE)
    start_run(redis=redis)
    with client.Feed(redis.url, "t") as feed, ThreadPoolExecutor() as pool:
        feed.take(1, timeout=TIMEOUT)
        redis.kill()
        trained = pool.submit(train, feed, 1, 2)
        wait_until(lambda: "Redis is away" in caplog.text, "the feed to notice")
        redis.start()
        assert [batch.step for batch in trained.result()] == [1, 2]


@contextlib.contextmanager
def busy_with_a_script(server):
    server.client.config_set("busy-reply-threshold", 1)
    with socket.create_connection(("127.0.0.1", server.port)) as other:
        other.sendall(b'EVAL "while true do end" 0\r\n')
        with pytest.raises(ResponseError, match="BUSY"):
            wait_until(lambda: server.client.get("nothing"), "the script to start")
        try:
            yield
        finally:
            server.client.script_kill()


@contextlib.contextmanager
def demoted(server):
    server.client.config_set("replica-serve-stale-data", "no")
    server.client.replicaof("127.0.0.1", free_port())
    try:
        yield
    finally:
        server.client.replicaof("NO", "ONE")


@contextlib.contextmanager
def short_of_replicas(server):
    server.client.config_set("min-replicas-to-write", 1)
    yield
    server.client.config_set("min-replicas-to-write", 0)


@pytest.mark.parametrize("trouble", [busy_with_a_script, demoted, short_of_replicas])
def test_it_waits_for_a_redis_that_turns_it_away(feed, start_run, redis_server, caplog, trouble):
    start_run("--no-trainer").wait()
    with ThreadPoolExecutor() as pool, trouble(redis_server):
        taken = pool.submit(lambda: feed.announce(1) or feed.take(1, timeout=TIMEOUT))
        wait_until(lambda: taken.done() or "Redis is away" in caplog.text, "the feed to notice")
    assert len(taken.result().groups) == 4 and "Redis is away" in caplog.text


def test_a_wait_outlasts_the_demotion_of_its_redis(feed, start_run, redis_server, caplog):
    start_run()
    train(feed, 1)
    feed.take(2, timeout=TIMEOUT)
    with ThreadPoolExecutor() as pool, client.Feed(redis_server.url, "t") as other:
        taken = pool.submit(other.take, 3, timeout=TIMEOUT)
        wait_until(lambda: redis_server.client.info()["blocked_clients"] == 2, "the feed's wait")
        with demoted(redis_server):
            wait_until(lambda: taken.done() or "Redis is away" in caplog.text, "the feed to notice")
        feed.announce(2)
        assert taken.result().step == 3


def test_a_lost_announcement_is_made_again_with_the_model_last_named(feed, start_run, redis_server):
    start_run()
    feed.announce(0, model="lora")
    train(feed, 1)
    redis_server.client.delete(POLICY)
    feed.take(2, timeout=TIMEOUT)
    assert redis_server.client.hgetall(POLICY) == {b"version": b"1", b"model": b"lora"}


def test_a_full_redis_serves_a_step_and_accepts_its_announcement(feed, start_run, redis_server):
    start_run()
    feed.take(1, timeout=TIMEOUT)
    redis_server.client.config_set("maxmemory", 1)
    train(feed, 1)
    assert feed.info().version == 1


def test_an_unreachable_redis_is_reported_without_the_password(start_redis):
    closed, guarded = free_port(), start_redis(password="right").port
    for port, message in (closed, "Cannot reach Redis"), (guarded, "credentials"):
        with client.Feed(f"redis://:secret@127.0.0.1:{port}", "t", max_outage=0) as feed:
            with pytest.raises(client.Unreachable, match=message) as raised:
                feed.take(1)
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("password", "in_url", "variable"),
    [
        ("right", "right@", ""),
        ("right", ":right@", "wrong"),
        ("right", "", "right"),
        (None, "", "x"),
    ],
)
def test_passwords_are_read_as_the_program_reads_them(
    start_redis, monkeypatch, password, in_url, variable
):
    monkeypatch.setenv("REDIS_PASSWORD", variable)
    with client.Feed(
        f"redis://{in_url}127.0.0.1:{start_redis(password=password).port}", "t"
    ) as feed:
        with pytest.raises(client.Timeout, match="has no run"):
            feed.info(timeout=0)


BAD_URLS = [f"redis+sentinel://:secret@{rest}" for rest in ("host:1", "host:port/main", ",/main")]


@pytest.mark.parametrize("url", [*BAD_URLS, "redis://:secret/word@host"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match="Write it like") as raised:
        client.Feed(url, "t")
    assert "secret" not in str(raised.value)


def test_a_user_without_access_to_the_run_is_told_so(redis_server):
    redis_server.client.execute_command("ACL SETUSER other on >word +@all ~rollq:{other}:*")
    with client.Feed(f"redis://other:word@127.0.0.1:{redis_server.port}", "t") as feed:
        with pytest.raises(client.Unreachable, match="credentials.*permission"):
            feed.take(1)
