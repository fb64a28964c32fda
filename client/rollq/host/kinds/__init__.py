"""One adapter for each kind of Python environment. Each is imported only when it is needed."""
