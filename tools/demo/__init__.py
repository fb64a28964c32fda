"""`./run demo`: the whole pipeline on one machine, in a few minutes."""
