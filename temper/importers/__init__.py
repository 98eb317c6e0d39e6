"""Turns rack lists, and other systems' manifests, into Temper's. It talks to no cluster."""
