"""NodeSets, their services and budgets, and rollouts."""
