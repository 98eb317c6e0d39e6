"""Temper as an infrastructure provider of Cluster API."""
