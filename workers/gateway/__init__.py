"""temper-gateway: the only thing that servers talk to."""
