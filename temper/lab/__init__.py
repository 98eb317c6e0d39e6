"""The lab: Kubernetes, Temporal and Temper on loopback, with a rack of simulated servers."""
