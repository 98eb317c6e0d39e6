"""Disk images and their checksums."""
