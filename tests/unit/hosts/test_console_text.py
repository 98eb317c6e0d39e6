"""What of a console reaches a terminal, what is kept, and what is taken out of it."""

import base64
import gzip

import pytest

from temper.api.base import now
from temper.rules import trail
from temper.rules.hosts.console_redaction import redacted_lines, words_of
from temper.rules.hosts.console_text import Screen, Tail
from temper.rules.hosts.console_watch import shows_trouble
from temper.state.record import Entry
from tests.unit.builders import facts


@pytest.mark.parametrize(
    "drawing", ["\x1b[2J\x1b[01;01H\x1b[1;37;44mSetup\x1b[0m", "\x1b[?25l\x1b[3;20r\x1b(0lqk\x1b(B", "é─\b\t\r\n\x1b[K"]
)
def test_a_menu_is_drawn(drawing):
    assert Screen().filtered(drawing.encode()) == drawing


@pytest.mark.parametrize(
    "code",
    [
        *("\x1b]52;c;Zm9v\x07", "\x1b]0;title\x1b\\", "\x1b]8;;https://example.com\x1b\\", "\x1b]11;?\x07"),
        *("\x1bP$qm\x1b\\", "\x1b_Gf=100\x1b\\", "\x1b[6n", "\x1b[c", "\x1b[>c", "\x1bZ", "\x05", "\x07"),
        *(
            "\x1b[21t",
            "\x1b[8;9;9t",
            "\x1b[?1000h",
            "\x1b[?1004h",
            "\x1b[?25$p",
            "\x1b[5i",
            "\x1b[3J",
            "\x9b",
            "\u202e",
        ),
    ],
)
def test_no_code_that_acts_or_asks_reaches_the_terminal(code):
    assert Screen().filtered(f"a{code}b".encode()) == "ab"


def test_a_bioss_boxes_are_drawn_and_noise_hides_no_more_than_its_line():
    assert Screen().filtered(b"\xda\xc4\xbf \x1b]noise\nlogin:") == "┌─┐ \nlogin:"


def test_the_alternate_screen_is_left_only_if_it_was_entered():
    screen = Screen()
    assert "1049" not in screen.put_back()
    screen.filtered(b"\x1b[?1049h")
    assert screen.put_back().startswith("\x1b[?1049l")


def test_kept_lines_lose_their_colours_and_spell_out_other_codes():
    tail = Tail()
    tail.take(
        b"[\x1b[32m OK \x1b[0m] up\r\n\r\n\x1b[5;1HMenu\x1b[6;1H<b>\x1b]0;x\x07\r\n" + b"x" * 9999 + b"\ngrub rescue> "
    )
    assert tail.lines == ["[ OK ] up", "Menu", "<b>^[]0;x^G", "x" * 2000, "grub rescue>"]
    assert [shows_trouble(line) for line in tail.lines] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("+ kubeadm join --token abcdef.0123456789abcdef x", "+ kubeadm join --token *** x"),
        ("DB_PASSWORD='a b c'", "DB_PASSWORD=***"),
        ("GET https://me:pw@example.com/a?sig=1 failed", "GET https://***@example.com/a?*** failed"),
        ("got dGhpcyBpcyBhIHNlY3JldCBvZiAzMiBieXRlcw== back", "got *** back"),
        (
            "ci[9]: Set the following 'random' passwords\nci[9]: root:xYz",
            "ci[9]: Set the following 'random' passwords\nci[9]: root:***",
        ),
        (
            "--BEGIN EC PRIVATE KEY--\nabc=\n--END EC PRIVATE KEY--\nok",
            "--BEGIN EC PRIVATE KEY--\n***\n--END EC PRIVATE KEY--\nok",
        ),
        ("ALERT! /dev/disk/by-uuid/7d1c1f0e-5b57-4c0b-9d55-2f4c6f0a9b11 does not exist.", None),
        ("Reached target Basic System. Started Forward Password Requests.", None),
    ],
)
def test_what_looks_like_a_secret_is_masked(said, kept):
    assert redacted_lines(said.split("\n"), []) == (kept or said).split("\n")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (b"-p correct-ho\r\nrse-battery ok\r\n", ["-p ***", "*** ok"]),
        (b"-p corr\rect-horse\x1b[2;1H-battery ok\n", ["-p ***", "***", "*** ok"]),
        (b"-p correct-horse-batt", ["-p ***"]),
        (b"aB3" * 660 + b" -p correct-horse-battery\nok\n", ["*** -p ***", "ok"]),
        (b"aB3" * 660 + b" https://me:unknown-to-temper@example.com\nok\n", ["*** ***", "ok"]),
        (b"abc=\n--END EC PRIVATE KEY--\nok\n", ["***", "--END EC PRIVATE KEY--", "ok"]),
    ],
    ids=["wrapped", "redrawn", "unfinished", "cut", "cut login", "end of a key"],
)
def test_a_secret_is_masked_wherever_its_line_was_broken(said, kept):
    tail = Tail()
    tail.take(said)
    assert redacted_lines(tail.lines, ["correct-horse-battery"]) == kept


PLAIN = b"#cloud-config\n# Kernel settings\nruncmd:\n- login -p hunter22\n"


@pytest.mark.parametrize(
    "user_data",
    [
        PLAIN,
        gzip.compress(PLAIN),
        b"write_files:\n- content: " + base64.b64encode(gzip.compress(PLAIN)),
        b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(PLAIN + b" " * 200),
        b'{"source": "data:,login%20-p%20hunter22%0A"}',
    ],
    ids=["plain", "gzip", "file", "mime", "ignition"],
)
def test_the_values_of_user_data_are_masked_however_it_is_wrapped(user_data):
    assert redacted_lines(["Kernel: runcmd: login -p hunter22"], words_of(user_data)) == [
        "Kernel: runcmd: login -p ***"
    ]


def test_attaching_again_and_again_does_not_empty_the_audit_trail():
    server = facts(trail=[Entry(time=now(), by="ada", what="Paused it.")])
    for _ in range(2 * trail.ENTRIES_KEPT):
        trail.add_attachment(server, "grace", now())
    assert [entry.by for entry in server.trail] == ["ada", "grace", "grace"]
