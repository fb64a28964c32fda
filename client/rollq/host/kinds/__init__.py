"""An adapter for each kind of Python environment, which ../loading.py chooses.

A kind's library is imported only once that kind is chosen. `stepped` and `verifiers_guards` are no
kinds, but what several share."""
