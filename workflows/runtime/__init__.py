"""What runs a step, whatever its subject."""
