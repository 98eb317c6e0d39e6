"""The archive's file, and what is refused before any cluster is asked."""

import gzip

import pytest

from temper.api.base import now
from temper.api.problems import UserError
from temper.commands.backup import archive
from temper.commands.backup.archive import Backup
from tests.support import assert_one_line_error, run

PASSPHRASE = "correct horse battery"
BACKUP = Backup(
    now(), [{"kind": "Host", "spec": {"address": "https://192.0.2.7"}}], [{"data": {"password": "hunter2"}}]
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    file = tmp_path_factory.mktemp("archive") / "backup"
    archive.write(file, archive.sealed(BACKUP, PASSPHRASE))
    return file


def test_secrets_open_only_with_the_passphrase_and_beside_their_own_objects(written):
    assert (written.stat().st_mode & 0o777, list(written.parent.iterdir())) == (0o600, [written])
    assert b"hunter2" not in gzip.decompress(written.read_bytes())
    stored = archive.read(written)
    assert (stored.opened(PASSPHRASE), stored.opened(None).secrets) == (BACKUP, None)
    with pytest.raises(UserError, match="passphrase is wrong"):
        stored.opened(PASSPHRASE + "!")
    stored.objects[0]["spec"]["address"] = "https://192.0.2.8"
    with pytest.raises(UserError, match="altered"):
        stored.opened(PASSPHRASE)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: b"", "not an archive"),
        (lambda whole: b"apiVersion: v1\n", "not an archive"),
        (lambda whole: gzip.compress(b"a tarball"), "not an archive"),
        (lambda whole: whole[:-5], "damaged"),
        (lambda whole: whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:], "damaged"),
        (lambda whole: gzip.compress(b"temper-backup 1\n" + b"[" * 100_000), "damaged"),
        (lambda whole: gzip.compress(b"temper-backup 2\nanything"), "has the format 2"),
        (lambda whole: gzip.compress(b"temper-backup 1\n") + gzip.compress(bytes(2**20)) * 5000, "more than 512 MiB"),
    ],
)
def test_a_bad_archive_is_refused(written, tmp_path, spoil, words):
    (tmp_path / "bad").write_bytes(spoil(written.read_bytes()))
    with pytest.raises(UserError, match=words):
        archive.read(tmp_path / "bad")


def test_secrets_are_neither_written_nor_restored_without_a_passphrase(written, tmp_path):
    (tmp_path / "short").write_text("secret\n")
    nowhere, backup = {"KUBECONFIG": str(tmp_path / "none")}, ("backup", tmp_path / "new", "--secrets")
    assert_one_line_error(run("temper", *backup, "--passphrase-file", tmp_path / "short", env=nowhere), "too short")
    assert_one_line_error(run("temper", "restore", written, env=nowhere), "--passphrase-file")
    assert not (tmp_path / "new").exists()


def test_a_file_that_is_not_there_is_named_in_plain_words(written, tmp_path):
    done = run("temper", "restore", written, "--passphrase-file", tmp_path / "lost", env={"KUBECONFIG": "none"})
    assert_one_line_error(done, f"temper: {tmp_path / 'lost'}: No such file or directory.")


def test_a_passphrase_that_is_not_text_is_refused(written, tmp_path):
    (file := tmp_path / "passphrase").write_bytes("correct horse café".encode("cp1252"))
    nowhere = {"KUBECONFIG": str(tmp_path / "none")}
    for command, cure in (
        (("backup", tmp_path / "new", "--secrets"), "save it as UTF-8"),
        (("restore", written), "U+FFFD"),
    ):
        done = run("temper", *command, "--passphrase-file", file, env=nowhere)
        assert_one_line_error(done, f"{file} is not UTF-8 text")
        assert cure in done.stderr
