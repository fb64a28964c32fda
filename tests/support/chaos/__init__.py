"""Runs real processes and a pacing trainer through random faults, then checks the guarantee.

The seed fixes which faults strike, whom, at which step and for how long. What they interrupt is
up to the machine. With --trial, one replica in four is sick at any time, and the throughput is
compared with that of three well replicas.

The trainer's reader shares no code with rollq. It checks each group as it is taken, and the ledger
before it is cut. It recomputes every reward, and accepts no failed example, and no reply that was
cut short of the full context."""
