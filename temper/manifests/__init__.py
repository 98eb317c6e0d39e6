"""Generates the manifests in deploy/ from the models."""
