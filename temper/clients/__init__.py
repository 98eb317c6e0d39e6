"""The outside systems. Each library's traps are handled here, once."""
