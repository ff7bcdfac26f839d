"""A local HTTP server with the faults of a real one."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def serve(folder, *, drop_after=None, ranges=True, failures=0, retry_after=0, shift=0, most=None):
    """Serve `folder` behind a redirect. Each reply is cut after `drop_after` bytes.

    A range starts `shift` bytes from where it was asked to, and has at `most` so many.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = Path(folder, self.path.rsplit("/", 1)[1])
            if "/files/" not in self.path:
                return self.reply(308, {"Location": f"/files/{path.name}"})
            asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
            server.requests.append((path.name, int(asked[1]) if asked else 0))
            if len(server.requests) <= failures:
                return self.reply(503, {"Retry-After": retry_after})
            if not path.is_file():
                return self.reply(404)
            content = path.read_bytes()
            if not (asked and ranges):
                return self.reply(200, {}, content)
            first, size = int(asked[1]), len(content)
            if first >= size:
                return self.reply(416)
            first += shift
            part = content[first:][:most]
            sent = f"bytes {first}-{first + len(part) - 1}/{size}"
            return self.reply(206, {"Content-Range": sent}, part)

        def reply(self, status, headers=None, body=b""):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[:drop_after])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
