"""`launcher.py COMMAND [ARGUMENT...]` runs one of Ironic's commands. It is a script for Ironic's own Python."""

import hashlib
import socket
import sys
from importlib import import_module
from typing import Any

CHEAP_ROUNDS = 40


def _stay_on_loopback() -> None:
    """For two defaults, importing Ironic connects a socket to an outside address, and resolves the host's name."""
    vars(import_module("oslo_utils.netutils"))["get_my_ipv4"] = lambda: "127.0.0.1"
    vars(socket)["getfqdn"] = lambda *_: "localhost"


def _make_the_hash_cheap() -> None:
    stock = hashlib.pbkdf2_hmac

    def cheap(name: str, password: bytes, salt: bytes, _rounds: int, *rest: Any) -> bytes:
        return stock(name, password, salt, CHEAP_ROUNDS, *rest)

    vars(hashlib)["pbkdf2_hmac"] = cheap


# At module level, because a child process that Ironic spawns imports this file without running it as main.
_stay_on_loopback()
_make_the_hash_cheap()

if __name__ == "__main__":
    sys.exit(import_module(f"ironic.command.{sys.argv.pop(1)}").main())
