"""Git's own server programs on loopback: `git http-backend` behind TLS, and `git upload-pack` behind SSH."""

import asyncio
import base64
import contextlib
import json
import os
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncssh

USER, PASSWORD = "deploy", "p@ss: w/örd%41"
ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{who}_{what}": "ops@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


class Origin:
    """A repository that the servers serve, and the clone in which it is edited."""

    def __init__(self, root, name):
        self.bare, self.clone = root / f"{name}.git", root / "clones" / name
        self.clone.mkdir(parents=True)
        self.git("init", "--template=", "-b", "main", "--bare", str(self.bare))
        self.git("init", "--template=", "-b", "main")
        self.git("remote", "add", "origin", str(self.bare))

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.clone, env=ENVIRONMENT, text=True).strip()

    def commit(self, files, *, push=True):
        for name, content in files.items():
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / name).write_text(content if isinstance(content, str) else json.dumps(content))
        self.git("add", "--ignore-removal", ".")
        self.git("commit", "--allow-empty", "-m", "Change")
        if push:
            self.git("push", "--quiet", "--force", "origin", "main")
        return self.git("rev-parse", "HEAD")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.logins.append(login := self.headers.get("Authorization"))
        if server.moved_to:
            return self._answer(302, [("Location", server.moved_to + self.path)])
        if server.is_down:
            return self._answer(503, [])
        if server.private and login != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode():
            return self._answer(401, [("WWW-Authenticate", 'Basic realm="git"')])
        if (page := server.root / path.strip("/") / "index.json").is_file():
            return self._answer(200, [], page.read_bytes())
        if path.endswith(".tar.gz"):
            return self._answer(200, [], (server.root / path[1:]).read_bytes())
        request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        request |= {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
        request |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_HTTP_EXPORT_ALL": "1"}
        env = ENVIRONMENT | request | {"GIT_PROJECT_ROOT": str(server.root)}
        printed = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True, check=False).stdout
        head, _, content = printed.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._answer(int(headers.pop("Status", "200")[:3]), headers.items(), content)

    def do_POST(self):
        self.do_GET()

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(content))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def http_server(root, tls=None, *, private=True, address="127.0.0.1"):
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.root, server.private, server.logins, server.moved_to, server.is_down = root, private, [], None, False
        server.url = f"{'https' if tls else 'http'}://{address}:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextlib.asynccontextmanager
async def ssh_server(root):
    """Yields its port, and the keys of a Secret for it."""
    key, host_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    async def copy(source, sink):
        while data := await source.read(2**16):
            sink.write(data)

    async def upload(session):
        program, path = shlex.split(session.command)
        assert program == "git-upload-pack"
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        git = await asyncio.create_subprocess_exec("git", "upload-pack", f"{root}/{path}", env=ENVIRONMENT, **pipes)
        sending = asyncio.create_task(copy(session.stdin, git.stdin))
        sending.add_done_callback(lambda _: git.stdin.close())
        await copy(git.stdout, session.stdout)
        sending.cancel()
        session.exit(await git.wait())

    allowed = asyncssh.import_authorized_keys(key.export_public_key().decode())
    options = {"server_host_keys": [host_key], "authorized_client_keys": allowed, "encoding": None}
    async with asyncssh.listen("127.0.0.1", 0, process_factory=upload, **options) as server:
        known = f"[127.0.0.1]:{server.get_port()} {host_key.export_public_key().decode()}"
        yield server.get_port(), {"ssh-privatekey": key.export_private_key().decode(), "known_hosts": known}
