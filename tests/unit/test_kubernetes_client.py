"""What the client does when the API server asks it to wait, or to log in again."""

import asyncio
import http.server
import json
import time
from unittest import mock

import pytest

from temper.clients import kubernetes
from temper.clients.kubernetes import Kube, KubeError
from tests.support import serving

PLUGIN = """echo run >> {runs}
echo '{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
  "status": {{"token": "'$(cat {token})'", "expirationTimestamp": "2999-01-01T00:00:00Z"}}}}'"""


def api_server(answer):
    """`answer` takes the request's token, and gives a status and headers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers = answer(self.headers.get("Authorization", "").removeprefix("Bearer "))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": "2"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"{}")

        do_POST = do_GET

    return serving(Handler)


def run(folder, url, user, scenario):
    config = {
        "clusters": [{"name": "a", "cluster": {"server": url}}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    async def connected():
        async with await Kube.connect(folder / "kubeconfig") as kube:
            return await scenario(kube)

    return asyncio.run(connected())


@pytest.mark.parametrize(
    ("path", "asked_for", "pauses", "status"),
    [
        ("/version", ["2", "3"], 5, 200),
        ("/version", ["3600"], kubernetes.TIMEOUT, 429),
        ("/version", ["Fri, 31 Dec 2999 23:59:59 GMT"], 0, 429),
        ("/api/v1/namespaces/a/pods/b/eviction", ["10"], 0, 429),
    ],
)
def test_retry_after_is_waited_out_for_as_long_as_a_request_may_take(tmp_path, path, asked_for, pauses, status):
    answers = [*((429, {"Retry-After": seconds}) for seconds in asked_for), (200, {})]

    async def ask(kube):
        try:
            return await kube.request("POST", path) or 200
        except KubeError as error:
            return error.status

    with (
        api_server(lambda _: answers.pop(0)) as url,
        mock.patch("asyncio.sleep") as sleep,
        mock.patch.object(kubernetes, "time", mock.Mock(monotonic=lambda: 0)),
    ):
        assert run(tmp_path, url, {"token": "t"}, ask) == status
    assert pauses / 2 <= sum(call.args[0] for call in sleep.await_args_list) <= pauses
    assert len(answers) == (status != 200)


def test_a_token_from_a_program_is_renewed_once_when_it_is_refused(tmp_path):
    token, runs = tmp_path / "token", tmp_path / "runs"
    token.write_text("first")
    valid = {"first"}
    script = PLUGIN.format(token=token, runs=runs)
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}

    async def scenario(kube):
        await kube.request("GET", "/version")
        token.write_text("second")
        valid.symmetric_difference_update({"first", "second"})
        await asyncio.gather(*(kube.request("GET", "/version") for _ in range(5)))
        assert runs.read_text().count("run") == 2
        valid.clear()
        for _ in range(3):  # as a watch keeps trying
            with pytest.raises(KubeError, match="401"):
                await kube.request("GET", "/version")
        assert runs.read_text().count("run") == 3
        token.write_text("third")
        valid.add("third")
        with mock.patch("time.monotonic", return_value=time.monotonic() + 60):
            await kube.request("GET", "/version")

    with api_server(lambda given: (200 if given in valid else 401, {})) as url:
        run(tmp_path, url, user, scenario)
    assert runs.read_text().count("run") == 4
