"""A short `./run chaos`, and proof that its check can fail."""

from chaos.faults import FAULTS, lose_commit_reply
from chaos.trial import run_chaos
from chaos.witness import RIGHT, Witness
from mock_model import completion
from pipeline import Run, numbered_env

CHECK = b"local task = run and open_task(seq)"


def test_the_guarantee_holds_through_every_kind_of_fault(rollq):
    report = run_chaos(rollq, seed=1, faults=16, steps=30, batch_size=64)
    assert report.passed, report
    assert report.rollouts == 30 * 64
    assert len(report.faults) == len(FAULTS)


def without_deduplication(script):
    """The commit script takes a task that has ended for one that is open."""
    return script.replace(CHECK, CHECK + b" or parse_task(ARGV[2]..' '..ARGV[3]..' 0 0 0 0 0')")


def lose_replies(rollq, edit_script):
    return run_chaos(rollq, 1, 9, 20, 64, kinds=[lose_commit_reply], edit_script=edit_script)


def test_a_commit_whose_reply_is_lost_is_published_once(rollq):
    report = lose_replies(rollq, lambda script: script)
    assert report.passed, report
    assert report.faults["lose_commit_reply"] > 0


def test_the_check_fails_without_deduplication(rollq):
    report = lose_replies(rollq, without_deduplication)
    assert report.findings.doubled, report
    assert not report.audit_passed


def test_the_witness_notices_a_scored_failure_a_missing_outcome_and_stale_groups(
    rollq, redis_server, start_model, tmp_path
):
    texts = iter(["Let me thi"])
    model = start_model(lambda body, headers: completion(body, next(texts, RIGHT)))
    run = Run(rollq, redis_server.url, model.url, env=[numbered_env(tmp_path, 20)], max_steps=2)
    run.complete()
    witness = Witness(group_size=2, max_staleness=0)
    witness.take(run.groups())
    witness.reconcile(run.ledger()[1:], admitted=8, asked=set())
    assert len(witness.findings.failures_scored) == 1
    assert any("has no outcome" in case for case in witness.findings.lost)
    assert len(witness.findings.too_stale) == 4  # With no trainer, step 2 is at version 0 too.
