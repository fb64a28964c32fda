"""What can go wrong between a trainer and its run."""


class Error(Exception):
    """The base of every error that this package raises about a run."""


class Unreachable(Error):
    """Redis refused the credentials, or stayed away for too long."""


class Timeout(Error, TimeoutError):
    """The wait ran out. Nothing was consumed, so the call may be repeated."""


class RunFailed(Error):
    """The run stopped for the reason in the message, and will fill no more steps."""


class Rewound(Error):
    """The run was rewound, deleted or created anew since this feed joined it."""


class StepTrimmed(Error):
    """The step was announced and has since been removed from the stream."""


class StepLost(Error):
    """A node of the cluster has lost part of the step. A rewind has it made again."""


class UnsupportedFormat(Error):
    """A newer rollq wrote the run."""


class BadStep(Error, ValueError):
    """The run has no such step, or cannot be rewound to it."""


class BadVersion(Error, ValueError):
    """The version is below the announced one, or above the last full step."""


class UnevenShares(Error, ValueError):
    """A step's groups do not divide among the ranks."""


class WeightsRefused(Error):
    """A replica that is in use did not load the weights, so nothing was announced."""


class NoTokens(Error):
    """Arrays were asked of a run that publishes text and rewards only."""
