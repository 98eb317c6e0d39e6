"""Uses the page over HTTP, with no browser."""

import contextlib
import html
import re

import requests
import yaml

from benchmarks.browsing import temper_ui


class Visitor:
    def __init__(self, address):
        self.http = requests.Session()
        self.http.trust_env = False
        self.root = self.http.get(address).url
        self.http.headers["Origin"] = address.partition("/?")[0]

    def open(self, path, status=200):
        answer = self.http.get(self.root + path)
        assert answer.status_code == status, answer.text
        return html.unescape(answer.text)

    def poll(self, path, screen):
        """As an open page does that has none of the parts."""
        return html.unescape(
            self.http.get(self.root + path, headers={"Temper-Seen": "0", "Temper-Screen": screen}).text
        )

    def submit(self, path, **form):
        shown = re.search(r'name="shown" value="(\w+)"', self.open(path))[1]
        return self.http.post(self.root + path, data={"shown": shown} | form)


@contextlib.contextmanager
def visiting(world, folder, *, token=None, port=None):
    config = yaml.safe_load((world.lab.folder / "kubeconfig").read_text())
    config["users"][0]["user"] |= {"token": token} if token else {}
    config["clusters"][0]["cluster"] |= {"server": f"https://127.0.0.1:{port}"} if port else {}
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    with temper_ui(world.lab.environment() | {"KUBECONFIG": str(folder / "kubeconfig")}, "-n", world.namespace) as url:
        yield Visitor(url)
