"""Subnets, addresses and interfaces."""
