"""What a person is told in place of a traceback."""

import contextlib
import functools
import sys
import traceback
from dataclasses import dataclass

from temper.api.problems import Blocked, UserError
from temper.clients.kubernetes import KubeError, Unreadable
from temper.commands.diagnose.situation import NoSuchObject

TROUBLES = (Blocked, KubeError, Unreadable, UserError)


@dataclass(frozen=True)
class Trouble:
    status: int
    title: str
    message: str
    remedy: str = ""


def trouble_of(error: Exception) -> Trouble:
    match error:
        case KubeError(status=403):
            remedy = "The page has the rights of your kubeconfig. Ask the cluster's admin for this one, and reload."
            remedy += " If your rights are in one namespace, run `temper ui -n NAMESPACE`."
            return Trouble(403, "You lack a right", f"Kubernetes: {error}.", remedy)
        case KubeError(status=401):
            return Trouble(
                403, "Your login is not accepted", f"Kubernetes: {error}.", "Log in, and run `temper ui` again."
            )
        case KubeError():
            remedy = "Check KUBECONFIG, and that Temper's CRDs are installed there."
            return Trouble(502, "Kubernetes does not answer that", f"Kubernetes: {error}.", remedy)
        case NoSuchObject():
            return Trouble(404, "It is not there", str(error))
        case Blocked() | Unreadable():
            return Trouble(409, "Not now", error.problem.message, error.problem.remedy)
        case UserError():
            return Trouble(409, "Nothing was done", str(error))
    _print_once(f"Traceback:\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}")
    remedy = "If you pressed a button, look at the object before you press it again. "
    remedy += "Please report this, with the traceback that `temper ui` has printed."
    return Trouble(500, "This is a fault in Temper", f"An unexpected {type(error).__name__} stopped the page.", remedy)


@functools.lru_cache
def _print_once(text: str) -> None:
    """An open page meets its fault again every few seconds. The error's message is left out: it may quote a Secret."""
    with contextlib.suppress(OSError):  # the terminal or the pipe has been closed
        print(text, file=sys.stderr)
