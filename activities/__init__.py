"""Side effects, grouped by outside system. Each is safe to repeat, and takes references, not secrets."""
