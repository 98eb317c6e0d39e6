"""Hosts: a server's BMC, its power and its disks."""
