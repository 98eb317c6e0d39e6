"""The simulated metal. One process holds every server and its BMC."""
