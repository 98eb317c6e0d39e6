"""What happens, in which order. Deterministic, and run in the sandbox."""
