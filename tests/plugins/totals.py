"""Ends the output with `N passed, N failed`, counting each test once."""


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return

    def tests(*outcomes):
        return {r.nodeid for outcome in outcomes for r in reporter.stats.get(outcome, [])}

    # A test that passed and then failed in its teardown, as with a leak, has failed.
    failed = tests("failed", "error")
    passed = tests("passed") - failed
    skipped = tests("skipped", "xfailed") - failed
    line = f"{len(passed)} passed, {len(failed)} failed"
    reporter.write_line(f"{line}, {len(skipped)} skipped" if skipped else line)
