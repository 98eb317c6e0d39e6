"""The boot ISO that carries the agent."""
