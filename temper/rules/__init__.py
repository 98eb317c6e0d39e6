"""Decisions, as pure functions of resources and Records."""
