"""What Temper needs of a server's serial console, whichever protocol carries it."""

from typing import Protocol


class NoConsole(Exception):
    """It cannot be opened, or has been lost. The text gives the cause, and any cure."""


class ConsoleInUse(NoConsole):
    def __init__(self) -> None:
        super().__init__("The console is in use, and Temper takes it from nobody.")


class ConsoleTaken(NoConsole):
    def __init__(self) -> None:
        super().__init__("The BMC has ended the console's session, as it does when somebody else takes it.")


class ConsoleForbidden(Exception):
    """The account may not use it. A BMC may count that as a failed login, so it is not to be tried again."""


class Console(Protocol):
    async def read(self) -> bytes:
        """Waits for some output. It raises `NoConsole` at the end, and may be cancelled."""

    async def write(self, keys: bytes) -> None: ...

    def close(self) -> None: ...
