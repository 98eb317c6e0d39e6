"""A machine's Kubernetes Node: finding, draining and removing it."""
