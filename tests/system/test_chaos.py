"""A short `./run chaos`, and proof that its check can fail."""

import pytest

from chaos.faults import FAULTS
from chaos.random_run import run_chaos
from chaos.scenario import GROUP_SIZE, RIGHT, SHORT_CONTEXT
from chaos.trial import run_trial
from chaos.victims import REPLICA_SICKNESSES, Upstreams
from chaos.witness import Witness
from pipeline import Run

CHECK = b"local task = run and open_task(seq)"


def test_the_guarantee_holds_through_every_kind_of_fault(rollq):
    report = run_chaos(rollq, seed=1, faults=len(FAULTS), steps=30, batch_size=64)
    assert report.passed, report
    assert report.rollouts == 30 * 64
    assert len(report.faults) == len(FAULTS)


def test_one_sick_replica_in_four_changes_no_reward_and_fails_no_example(rollq):
    baseline, sick = run_trial(rollq, seed=1, rollouts=2560, spell_s=0.6)
    assert baseline.report.passed, baseline.report
    assert sick.report.passed, sick.report
    assert set(sick.report.faults) == set(REPLICA_SICKNESSES)
    assert sick.report.requests_to_the_sick


def without_deduplication(script):
    """The commit script takes a task that has ended for one that is open."""
    return script.replace(CHECK, CHECK + b" or parse_task(source..' '..example..(' 0'):rep(9))")


def lose_replies(rollq, edit_script):
    return run_chaos(rollq, 1, 9, 20, 64, kinds=["commit_reply_lost"], edit_script=edit_script)


def test_a_commit_whose_reply_is_lost_is_published_once(rollq):
    report = lose_replies(rollq, lambda script: script)
    assert report.passed, report
    assert report.faults["commit_reply_lost"] > 0


def test_the_check_fails_without_deduplication(rollq):
    report = lose_replies(rollq, without_deduplication)
    assert report.findings.doubled, report
    assert not report.audit_passed


@pytest.fixture
def lone_replica(rollq, redis_server):
    """The replica, and a run of 16 examples that has no other."""
    upstreams = Upstreams(rollq, replicas=1, token_s=0, examples=64, seed=1)
    sizes = {"max_steps": 2, "batch_size": 8 * GROUP_SIZE, "rollouts_per_example": GROUP_SIZE}
    run = Run(rollq, redis_server.url, upstreams.urls, env=[upstreams.env], **sizes)
    return upstreams.replicas[0], run


def test_the_witness_notices_a_short_context(lone_replica):
    replica, run = lone_replica
    replica.sicken("short_context")  # With no peer to go further, rollq has to believe it.
    run.complete()
    witness = Witness(max_staleness=1)
    witness.take(run.groups())
    witness.reconcile(run.ledger(), admitted=0, asked=set())
    assert any(f"cut short at {SHORT_CONTEXT}" in case for case in witness.findings.false_rewards)
    assert witness.findings.failed_examples


def test_the_witness_notices_a_lost_score_a_missing_outcome_and_stale_groups(lone_replica):
    _, run = lone_replica
    run.complete()
    groups, witness = run.groups(), Witness(max_staleness=0)
    rollout = groups[0]["group"]["rollouts"][0]
    rollout["reward"] = float(rollout["completion"][-1]["content"].endswith(RIGHT))
    witness.take(groups)
    witness.reconcile(run.ledger()[1:], admitted=16, asked=set())
    found = witness.findings
    assert "has the reward" in found.false_rewards[0]
    assert len(found.false_rewards) == GROUP_SIZE  # The others' advantages no longer fit.
    assert any("has no outcome" in case for case in found.lost)
    assert len(found.too_stale) == 8  # With no trainer, step 2 is at version 0 too.
