"""TRL's GRPO trainer, fed by a run.

feed = rollq.Feed("redis://localhost:6379", "bio")
args = {"output_dir": "bio", "learning_rate": 1e-6, "save_steps": 10}
rollq.trl.GRPOTrainer(feed, args=args).train(resume_from_checkpoint=True)
"""

from importlib.metadata import PackageNotFoundError, version

# The trainer overrides private methods, which a minor release may change.
TESTED_VERSION = "1.21"

try:
    installed = version("trl")
except PackageNotFoundError:
    installed = "none"
if not installed.startswith(TESTED_VERSION + "."):
    raise ImportError(
        f"rollq.trl needs TRL {TESTED_VERSION}, and this Python has {installed}. "
        f"Run: pip install 'trl=={TESTED_VERSION}.*'"
    )

from .trainer import GRPOTrainer  # noqa: E402

__all__ = ["GRPOTrainer"]
