"""Machines and their classes: installs, health and deletion."""
