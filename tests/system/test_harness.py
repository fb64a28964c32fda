"""The harness must fail when it should, or every other test proves less than it claims."""

import pytest

from harness import Rollq


@pytest.mark.parametrize(
    "report",
    ["==7==ERROR: LeakSanitizer: detected memory leaks", "a.c:1:2: runtime error: overflow"],
)
def test_a_sanitizer_report_fails_a_test_whatever_the_status(tmp_path, report):
    runner = Rollq(tmp_path, tmp_path)
    runner.start_program("sh", "-c", "cat >&2", input=report).wait()
    with pytest.raises(AssertionError, match="sanitizer report"):
        runner.close()


def test_a_killed_redis_comes_back_empty_at_the_same_address(redis_server):
    redis_server.client.set("key", "value")
    redis_server.kill()
    redis_server.start()
    assert redis_server.client.get("key") is None
