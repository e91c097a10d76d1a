"""Settings for the tests that Hypothesis drives: seeded, and longer under --full or --samples."""

import hypothesis


def check(config, test, *strategies, examples=25, seconds=None):
    """Call `test` on draws from the strategies. `seconds` caps the time of each call."""
    examples *= config.getoption("--samples") * (4 if config.getoption("--full") else 1)
    settings = hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=seconds and 1000 * seconds,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    settings(hypothesis.given(*strategies)(test))()
