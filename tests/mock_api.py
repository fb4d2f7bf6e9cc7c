"""A stand-in for an OpenAI-compatible server on loopback, for faults and for scripted replies."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve(reply):
    """`reply` takes a request's body, and gives the answer's text or a (status, headers, body) of its own."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append({"time": time.monotonic(), "key": self.headers["Authorization"], **body})
            answer = reply(body)
            if isinstance(answer, str):
                answer = (
                    200,
                    {},
                    {"choices": [{"message": {"content": answer}, "text": answer, "finish_reason": "stop"}]},
                )
            status, headers, content = answer
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
