"""How many files and sockets a process may have open."""

import resource


def allow_most() -> None:
    """The usual 1024 would run out in a burst of installs."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def allowed() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
