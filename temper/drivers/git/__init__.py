"""Fetches a playbook's repository with git, and its requirements with ansible-galaxy."""

from temper.drivers.git.login import Login, login_in
from temper.drivers.git.repository import Repository, open_repository

__all__ = ["Login", "Repository", "login_in", "open_repository"]
