"""Whatever a server sends, a terminal only draws; no secret is kept; and no machine sees another's lines."""

import re
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import PAUSED, now
from temper.api.problems import Problem
from temper.rules.hosts import console_access, console_turns, console_watch
from temper.rules.hosts.console_redaction import LINE_LENGTH, redacted_lines, words_of
from temper.rules.hosts.console_text import LINES, Screen, Tail
from temper.state.claim import Claim, Conclusion
from temper.state.hold import Hold
from temper.state.operation import Boot, BootSource, Failure, Operation
from tests.unit.builders import facts, host

PIECES = [b"\x1b", b"\x1b[", b"\x1b]", b"\x1bP", b"\x1b\\", b"\xc2", b"\x9b", b"\xe2\x80\xae", b"52;", b"?", b"1049"]
PIECES += [bytes([byte]) for byte in b"\x05\x07\x18\r\n ;$036HZchmnqt"]
chunks = st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=60)
PROBLEM = Problem(reason="Any", message="It failed.")


@given(chunks)
def test_a_terminal_gets_no_code_that_asks_or_acts_however_the_stream_is_cut(sent):
    screen = Screen()
    shown = "".join(map(screen.filtered, sent))
    assert shown == Screen().filtered(b"".join(sent))
    drawn = re.sub(r"\x1b(\[\??[0-9;:]*[@-Z`abdefghlmrsu]|[78DEHM=>]|[()][0AB])|[\b\t\n\v\f\r\x0e\x0f]", "", shown)
    assert drawn.isprintable()


@given(chunks, st.integers(1, 30))
def test_the_lines_are_few_and_are_only_text(sent, repeats):
    tail = Tail()
    for chunk in sent * repeats:
        tail.take(chunk)
    assert len(tail.lines) <= LINES
    assert all(line.isprintable() for line in tail.lines)


@given(st.text("abcXYZ019!%=:", min_size=6, max_size=400), st.text("ab =:", max_size=400), st.text("ab =", max_size=9))
def test_no_value_of_the_user_data_is_kept_nor_a_part_of_one(word, before, after):
    secret = f"~~~{word}~~~"
    known = words_of(f"#cloud-config\nchpasswd:\n  list: '{secret}'\n".encode())
    (line,) = redacted_lines([before + secret + after], known)
    assert "~" not in line
    assert len(line) <= LINE_LENGTH


@given(st.sampled_from(BootSource), st.booleans(), st.booleans(), st.sampled_from([None, "first", "second"]))
def test_a_machine_never_finds_the_lines_of_an_earlier_one(source, has_failed, is_held, operation_id):
    def operation(id_):
        failure = Failure(step="Booting", problem=PROBLEM, since=now()) if has_failed else None
        return Operation(type="Provision", id=id_, boot=Boot(source=source, number=1), failure=failure)

    server = facts(claim=Claim(machine="web", id="1", machine_class="c"), operation=operation("first"))
    boot = console_watch.boot_of(server)
    assert console_watch.still_matters(boot, server)
    assert console_watch.is_watched(boot, server) != has_failed

    last = Conclusion(id="first", type="Provision", state="Failed", description="", time=now())
    server.claim = Claim(machine="web", id="2", machine_class="c", last=last)
    server.operation = operation_id and operation(operation_id)
    server.hold = Hold(problem=PROBLEM, since=now()) if is_held else None
    assert not console_watch.still_matters(boot, server)


@given(st.sampled_from(BootSource), st.integers(1, 3))
def test_the_lines_outlast_a_retry_and_not_the_next_boot(source, number):
    operation = Operation(type="Provision", id="o", boot=Boot(source=source, number=number, since=now()))
    server = facts(claim=Claim(machine="web", id="1", machine_class="c"), operation=operation)
    boot = console_watch.boot_of(server)
    server.operation.boot.number = 0  # a retry counts afresh, and leaves a running server as it is
    assert console_watch.still_matters(boot, server)
    server.operation.boot = Boot(source=source, number=1, since=now() + timedelta(minutes=1))
    assert not console_watch.still_matters(boot, server)


@given(st.lists(st.sampled_from([None, "1", "2"]), min_size=2, max_size=2), st.booleans())
def test_a_session_lasts_just_as_long_as_its_machine(claims, is_paused):
    first, later = (facts(claim=id_ and Claim(machine="web", id=id_, machine_class="c")) for id_ in claims)
    ending = console_access.ending(host(), first, host(annotations={PAUSED: str(is_paused)}), later)
    assert (ending is None) == (claims[0] == claims[1])


@given(st.text("abcXYZ019", min_size=6, max_size=40), st.integers(1, 30))
def test_no_part_of_a_secret_is_kept_at_any_width_of_the_terminal(word, width):
    text = f"... {word} ..."
    lines = [text[start : start + width] for start in range(0, len(text), width)]
    assert set("".join(redacted_lines(lines, [word]))) <= set(". *")


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 70)), max_size=12))
def test_no_worker_begins_a_login_while_that_of_another_may_be_under_way(steps):
    known, clock, began = facts(), now(), {}
    for worker, seconds in steps:
        clock += timedelta(seconds=seconds)
        if not console_turns.may_log_in(known, worker, clock):
            console_turns.offer(known, worker, clock)
        if console_turns.may_log_in(known, worker, clock):
            assert all(clock - last > timedelta(seconds=35) for other, last in began.items() if other != worker)
            began[worker] = clock
    assert bool(began) == bool(steps)
