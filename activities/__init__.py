"""Side effects, grouped by subject. Each is safe to repeat, and takes references, not secrets."""
