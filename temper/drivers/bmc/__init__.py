"""The protocols in which BMCs are spoken to."""
