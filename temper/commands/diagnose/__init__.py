"""Answers what is going on, why something is stuck, and what has happened. Kubernetes is enough; Temporal adds."""
