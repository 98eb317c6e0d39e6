"""`temper backup`, `temper restore` and `temper prepare-move`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from temper.cli.connection import with_kube
from temper.cli.options import Home, Namespace, read_secret

File = Annotated[Path, typer.Argument(metavar="FILE")]
PassphraseFile = Annotated[
    Path | None, typer.Option(help="A file whose first line is the passphrase. Default: ask on the terminal.")
]


def backup(
    file: File,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Default: all.")] = None,
    secrets: Annotated[bool, typer.Option("--secrets", help="Also the Secrets that they refer to, encrypted.")] = False,
    passphrase_file: PassphraseFile = None,
    home: Home = "temper-system",
) -> None:
    """Write Temper's objects, and what they refer to, to one archive."""
    from temper.api.fields import checked_name
    from temper.api.problems import UserError
    from temper.commands.backup import archive, gather

    archive.check_destination(file)
    if passphrase_file and not secrets:
        raise UserError("Only Secrets are encrypted. Add --secrets, or leave out --passphrase-file.")
    passphrase = _passphrase(passphrase_file, is_new=True) if secrets else None
    if passphrase is not None and len(passphrase) < archive.MIN_PASSPHRASE:
        raise UserError(f"The passphrase is too short. Give it at least {archive.MIN_PASSPHRASE} characters.")
    scope = None if namespace is None else checked_name(namespace)
    found, notes = with_kube(lambda kube: gather.gather(kube, scope, checked_name(home), with_secrets=secrets))
    archive.write(file, archive.sealed(found, passphrase))
    _tell(notes)
    hidden = "no Secrets" if found.secrets is None else f"{len(found.secrets)} encrypted Secrets"
    print(f"Wrote {len(found.objects)} objects and {hidden} to {file}.")


def restore(
    file: File,
    passphrase_file: PassphraseFile = None,
    no_secrets: Annotated[bool, typer.Option("--no-secrets", help="Leave out the archive's Secrets.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check.")] = False,
    home: Home = "temper-system",
) -> None:
    """Create what an archive holds and this cluster lacks.

    It checks everything first, changes nothing that exists, and can be run again. Stop the Temper that had these
    servers before.
    """
    from temper.api.fields import checked_name
    from temper.commands.backup import archive
    from temper.commands.backup.restore import carry_out, check

    stored = archive.read(file)
    found = stored.opened(None if stored.secrets is None or no_secrets else _passphrase(passphrase_file))
    plan = with_kube(lambda kube: check(kube, found, checked_name(home)))
    _tell(plan.notes)
    if not dry_run:
        with_kube(lambda kube: carry_out(kube, plan))
    print(
        f"{'Would restore' if dry_run else 'Restored'} {len(plan.items)} objects from the backup of "
        f"{found.created:%Y-%m-%d %H:%M:%S %Z}; {plan.present} were there already."
    )


def prepare_move(namespace: Namespace = None) -> None:
    """Label the Secrets and ConfigMaps that Temper's objects refer to, so that `clusterctl move` takes them along."""
    from temper.api.fields import checked_name
    from temper.commands.backup import gather

    count, notes = with_kube(
        lambda kube: gather.label_for_move(kube, checked_name(namespace or kube.default_namespace))
    )
    _tell(notes)
    print(f"{count} Secrets and ConfigMaps will move with Temper's objects.")


def _passphrase(file: Path | None, *, is_new: bool = False) -> str:
    earlier = "If an earlier release wrote the archive with this file, put U+FFFD for what is not UTF-8."
    return read_secret(file, "passphrase", twice=is_new, if_not_text="" if is_new else earlier)


def _tell(notes: list[str]) -> None:
    from temper.api.problems import one_line

    for note in sorted(notes):
        print(f"note: {one_line(note)}", file=sys.stderr)
