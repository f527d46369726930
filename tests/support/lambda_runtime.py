"""Lambda's side of the Runtime API, enough for a cold start and one event under awslambdaric."""

import json
import queue
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from infra.local.process import LOOPBACK


def invoke(command, event, env):
    """Run the runtime `command` with only `env`, and return its answer to `event`."""
    events, answers = queue.Queue(), queue.Queue()
    events.put(json.dumps(event).encode())

    class RuntimeApi(BaseHTTPRequestHandler):
        def do_GET(self):
            if (body := events.get()) is None:
                return
            self.send_response(200)
            self.send_header("Lambda-Runtime-Aws-Request-Id", "8476a536-e9f4-11e8-9739-2dfe598c3fcd")
            self.send_header("Lambda-Runtime-Deadline-Ms", str(int((time.time() + 120) * 1000)))
            self.send_header("Lambda-Runtime-Invoked-Function-Arn", "arn:aws:lambda:us-east-1:0:function:f")
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(202)
            self.send_header("Content-Length", "0")
            self.end_headers()
            answers.put((self.path, body))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), RuntimeApi) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        runtime = subprocess.Popen(
            command, env={**env, "AWS_LAMBDA_RUNTIME_API": f"{LOOPBACK}:{server.server_port}"}
        )
        try:
            path, body = answers.get(timeout=120)
        finally:
            runtime.kill()
            runtime.wait()
            events.put(None)
            server.shutdown()
    assert path.endswith("/response"), f"{path}: {body.decode()}"
    return json.loads(body)
