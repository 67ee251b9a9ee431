"""The NumPy backend: the plain statement of every operation, the tests' oracle and the last fallback."""
