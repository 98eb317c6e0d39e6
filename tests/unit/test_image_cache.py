import asyncio
import contextlib
import hashlib
import http.server
import threading

import pytest

from temper.api.machine_class import Image
from temper.api.problems import Blocked
from tests.support import serving
from workers.gateway import images
from workers.gateway.images import ImageCache, origin_session

CONTENT = b"an image" * 1000
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


def with_cache(folder, answer, act):
    class Origin(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = answer()
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(length))
                self.end_headers()
                self.wfile.write(body)

    async def acted(url):
        async with origin_session() as session:
            return await act(ImageCache(folder, session), Image(url=f"{url}/a.raw", checksum=CHECKSUM))

    with serving(Origin) as url:
        return asyncio.run(acted(url))


def test_an_image_is_fetched_once_however_many_ask(tmp_path):
    answers = [(200, CONTENT, len(CONTENT))]
    cached = with_cache(tmp_path, answers.pop, lambda cache, image: asyncio.gather(*map(cache.cache, [image] * 20)))
    assert {each.size for each in cached} == {len(CONTENT)}
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [CONTENT]


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ((200, CONTENT[:9], 8000), "cut short"),
        ((200, b"other", 5), "has the checksum"),
        ((200, b"x" * 9, 2**50), "larger"),
    ],
)
def test_a_bad_download_leaves_nothing_in_the_cache(tmp_path, answer, says):
    with pytest.raises(Blocked, match=says):
        with_cache(tmp_path, lambda: answer, lambda cache, image: cache.cache(image))
    assert list(tmp_path.iterdir()) == []


def test_a_failure_that_comes_after_the_asker_has_left_is_reported_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "PATIENCE_SECONDS", 0.01)
    may_answer = threading.Semaphore(0)

    def slow_refusal():
        may_answer.acquire(timeout=30)
        return 503, b"", 0

    async def ask_twice(cache, image):
        with pytest.raises(Blocked, match="Fetching"):
            await cache.cache(image)
        may_answer.release()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        with pytest.raises(Blocked, match="HTTP 503"):
            await cache.cache(image)

    with_cache(tmp_path, slow_refusal, ask_twice)
