"""`temper host check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli import reports
from temper.cli.completion import names
from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, AllowPlainHttp, DataFormat, Namespace, read_secret
from temper.cli.output import print_data, say

if TYPE_CHECKING:
    from temper.commands.bmc_check import Subject

MAX_CA_BYTES = 2**20


def check(
    target: Annotated[str, typer.Argument(metavar="HOST|ADDRESS", autocompletion=names("Host"))],
    namespace: Namespace = None,
    username: Annotated[str | None, typer.Option("--username", "-u", help="For an ADDRESS: the BMC's user.")] = None,
    password_file: Annotated[
        Path | None, typer.Option(help="A file whose first line is the password. Default: ask on the terminal.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(help="The CA of the BMC's certificate, or that certificate.")] = None,
    fingerprint: Annotated[str | None, typer.Option(help="Accept the certificate that has this SHA-256.")] = None,
    insecure_skip_verify: Annotated[
        bool, typer.Option("--insecure-skip-verify", help="Send the login to whoever answers.")
    ] = False,
    allow_plain_http: AllowPlainHttp = False,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save what the BMC shows, without what identifies it.")
    ] = None,
    output: DataFormat = "text",
) -> None:
    """Read a BMC from this computer, and say whether and how Temper can use it. It changes nothing.

    A HOST has its login in its Secret. An ADDRESS needs --username, and no cluster. It is taken for Redfish unless it
    begins with ipmi://. The exit code is 3 if anything would stop Temper.
    """
    from temper.api.problems import Blocked, UserError
    from temper.clients import plain_http
    from temper.commands import bmc_check
    from temper.commands.diagnose.checks import Verdict

    if sum(map(bool, (ca_file, fingerprint, insecure_skip_verify))) > 1:
        raise UserError("Give only one of --ca-file, --fingerprint and --insecure-skip-verify.")
    if record:
        bmc_check.require_empty(record)
    if username or bmc_check.is_address(target):
        plain_http.check_command("The login", url := bmc_check.as_url(target), is_allowed=allow_plain_http)
        subject = _at_address(url, username, password_file, ca_file, not insecure_skip_verify)
    elif password_file or ca_file or insecure_skip_verify or allow_plain_http:
        raise UserError(f"A Host's spec says how to reach its BMC. If {target} is an address, add --username.")
    else:
        subject = with_kube(lambda kube: bmc_check.subject_of_host(kube, namespace or kube.default_namespace, target))
    try:
        checks = bmc_check.check(bmc_check.trusting(subject, fingerprint) if fingerprint else subject, record)
    except Blocked as blocked:
        raise UserError(str(blocked.problem)) from None
    faults = [found.name for found in checks if found.verdict == Verdict.FAULT]
    if output == "text":
        reports.print_checks(checks)
        is_usable = set(faults) <= {"Recording"}
        say("Temper can use this BMC, as far as reading it shows." if is_usable else "Temper cannot use it as it is.")
    else:
        print_data([found.to_json() for found in checks], output)
    if faults:
        raise typer.Exit(NOT_WELL)


def _at_address(
    url: str, username: str | None, password_file: Path | None, ca_file: Path | None, verify: bool
) -> "Subject":
    from temper.api.problems import UserError
    from temper.commands.bmc_check import Subject
    from temper.drivers.bmc import Access
    from temper.drivers.bmc.credentials import ca_bundle

    if not (username and username.isprintable()):
        raise UserError("An address needs the BMC's login. Give --username, as UTF-8 text.")
    ca = None
    if ca_file:
        try:
            with ca_file.open("rb") as file:
                ca = ca_bundle(file.read(MAX_CA_BYTES))
        except ValueError as error:
            raise UserError(f"{ca_file} {error}. Correct --ca-file.") from None
    if not (password := read_secret(password_file, "password")):
        raise UserError("The password is empty. Give the BMC's, as the first line of --password-file.")
    return Subject(Access(url, username.encode(), password.encode(), ca, verify))
