"""Who gets the page. Its cluster is a port on which nothing listens."""

import socket

import pytest
import requests
import yaml

from benchmarks.browsing import temper_ui
from tests.support import assert_one_line_error, in_process


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "users": [{"name": "c", "user": {"token": "t"}}],
            "current-context": "c",
        }
        (file := tmp_path_factory.mktemp("ui") / "kubeconfig").write_text(yaml.safe_dump(config))
        yield {"KUBECONFIG": str(file)}


def new_browser():
    session = requests.Session()
    session.trust_env = False
    return session


@pytest.fixture(scope="module")
def visit(env):
    """The address with the key, the browser that has used it, and its first page."""
    with temper_ui(env) as address:
        own = new_browser()
        assert own.get(f"{address}x").status_code == 403
        yield address, own, own.get(address)


def test_a_cluster_that_does_not_answer_is_named(visit):
    _, _, first = visit
    assert (first.status_code, "no answer from the Kubernetes API" in first.text) == (502, True)


def test_the_key_works_once_and_nothing_is_served_without_it(visit):
    address, own, first = visit
    assert "key=" not in first.url
    for url in (address, address.partition("?")[0], first.url, f"{first.url}racks", f"{first.url}htmx.js"):
        refused = new_browser().get(url)
        assert (refused.status_code, "needs its key" in refused.text) == (403, True)
    assert "htmx" in own.get(f"{first.url}htmx.js").text


def test_the_cookie_goes_to_no_script_and_to_no_other_server_on_this_computer(visit):
    _, own, first = visit
    (cookie,) = own.cookies
    assert (cookie.has_nonstandard_attr("HttpOnly"), cookie.get_nonstandard_attr("SameSite")) == (True, "Strict")
    assert first.url.endswith(f"{cookie.path}/")
    assert "Cookie" not in own.prepare_request(requests.Request("GET", "http://127.0.0.1:1/")).headers


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("GET", {"Host": "rebound.example.com"}),
        ("GET", {"Sec-Fetch-Site": "cross-site"}),
        ("GET", {"Sec-Fetch-Site": "same-site"}),
        ("POST", {}),
        ("POST", {"Origin": "null"}),
        ("POST", {"Origin": "http://127.0.0.1:1"}),
    ],
)
def test_another_site_is_refused_even_with_the_cookie(visit, method, headers):
    address, own, first = visit
    url, cookie = f"{first.url}host/default/h/take-over", {"Cookie": f"temper-ui={own.cookies['temper-ui']}"}
    assert own.request(method, url, headers=cookie | headers).status_code == 403
    assert own.request(method, url, headers=cookie | {"Origin": address.partition("/?")[0]}).status_code == 502


def test_no_site_may_frame_it_and_it_loads_nothing_from_elsewhere(visit):
    policy = dict(part.strip().split(" ", 1) for part in visit[2].headers["Content-Security-Policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}


def test_a_port_that_is_taken_gets_one_line(env, visit):
    port = visit[0].partition("/?")[0].rpartition(":")[2]
    assert_one_line_error(in_process("ui", "--port", port, env=env), port, "another --port")
