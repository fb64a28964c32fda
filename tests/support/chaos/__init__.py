"""Runs real processes and a pacing trainer through random faults, then checks the guarantee.

The seed fixes which faults strike, whom, at which step and for how long. What they interrupt is
up to the machine. With --trial, one replica in four is sick at any time, and the throughput is
compared with that of three well replicas."""
