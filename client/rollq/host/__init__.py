"""Runs Python environments and rewards for rollq, which starts it as `python -m rollq.host`.

docs/host-protocol.md describes what the two say to each other.
"""
