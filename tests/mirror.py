"""A stand-in for the hosts that corpora are downloaded from."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Mirror(HTTPServer):
    """Serves `files`, by path. With `cut`, it hangs up halfway through each."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.cut = {}, [], False
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (content := self.server.files.get(self.path.lstrip("/"))) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.server.cut else content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, cache):
    """Within this, corpora come from a new mirror into the folder `cache`."""
    with Mirror() as mirror:
        monkeypatch.setenv("TRANSFERBENCH_MIRROR", mirror.url)
        monkeypatch.setenv("TRANSFERBENCH_CACHE", str(cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1", prepend=",")
        Thread(target=mirror.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield mirror
        finally:
            mirror.shutdown()
