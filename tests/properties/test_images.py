"""A class stands for one image at a time, and user data is checked without a crash."""

from hypothesis import given
from hypothesis import strategies as st

from temper.api.problems import Problem
from temper.api.reports import CachedImage
from temper.rules.images import pins
from temper.rules.machines import cloud_init_input
from temper.state.class_record import Verdict
from temper.state.work import SiteImage
from tests.properties.strategies import one

DIGESTS = ("sha256:a", "sha256:b")
REASONS = ("ImageFetching", "ImageMovedOn", "ImageUnreachable", "NoWorker")


def answer(site, said):
    if said in REASONS:
        return SiteImage(site=site, problem=Problem(reason=said, message="."))
    return SiteImage(site=site, image=CachedImage(url="u", digest=said, size=1, content="c"))


@given(st.lists(st.dictionaries(one("near", "far"), one(*DIGESTS, *REASONS), min_size=1), max_size=5))
def test_all_sites_have_the_pinned_image_and_a_pin_moves_only_when_it_is_lost(rounds):
    before = Verdict(spec="s", secrets="s")
    for said in rounds:
        verdict, unfinished = pins.conclude(before, [answer(*pair) for pair in said.items()])
        assert {image.digest for image in verdict.images.values()} <= {verdict.pinned}
        if before.pinned not in (None, verdict.pinned):
            assert ("ImageMovedOn" in said.values(), verdict.replaced) == (True, before.pinned)
        if verdict.images.keys() != said.keys():
            assert unfinished
            assert verdict.faults or not verdict.complete
        before = verdict.model_copy(update={"faults": []})


PIECES = (
    *("#cloud-config", "-archive", "-jsonp", "## template: jinja", "#!", "#include", "\n", "\n\n", "- ", "a: ", "é"),
    *("MIME-Version: 1.0\n", "Content-Type: ", "multipart/mixed; boundary=b", "--b", "message/rfc822", "text/plain"),
    *("application/gzip", "Content-Transfer-Encoding: base64\n", "{{", "}}", "{%", "%}", "type: ", "content: ", "[]"),
)


def refusal_of(saved):
    try:
        return cloud_init_input.check(saved)
    except ValueError as error:
        return str(error)


@given(st.lists(one(*PIECES), max_size=14), st.binary(max_size=2))
def test_any_user_data_is_taken_or_refused_in_temper_s_own_words(pieces, tail):
    refusal = refusal_of("".join(pieces).encode() + tail)
    assert refusal is None or refusal.startswith(("is ", "has ", "holds ", "uses "))
