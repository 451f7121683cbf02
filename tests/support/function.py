"""Runs the Lambda binary behind Lambda's Runtime API, so that a test can invoke it and kill it."""

import json
import os
import queue
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from support.records import Json
from support.workspace import BUILD, OFFLINE

BINARY = BUILD / "debug" / "seismo-lambda"


class Failed(Exception):
    """The invocation reported an error, or its process died."""


class RuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.events: queue.Queue[tuple[Json, float]] = queue.Queue()
        self.results: queue.Queue[tuple[str, Any]] = queue.Queue()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A function that was killed leaves its connection broken."""


class Handler(BaseHTTPRequestHandler):
    server: RuntimeApi

    def do_GET(self) -> None:
        event, seconds = self.server.events.get()
        self.send_response_only(200)
        self.send_header("Lambda-Runtime-Aws-Request-Id", "1")
        self.send_header("Lambda-Runtime-Deadline-Ms", str(int((time.time() + seconds) * 1000)))
        self.end_headers()
        self.wfile.write(json.dumps(event).encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(202)
        self.end_headers()
        self.server.results.put((self.path.split("/")[-1], json.loads(body)))


class Function:
    def __init__(self, configuration: Json, overrides: dict[str, str], log: Path) -> None:
        self.timeout: float = configuration["Timeout"]
        runtime = {
            "AWS_LAMBDA_FUNCTION_NAME": configuration["FunctionName"],
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(configuration["MemorySize"]),
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
        }
        self.environment = os.environ | OFFLINE | configuration["Environment"]["Variables"] | runtime | overrides
        self.log = log
        self.running: tuple[RuntimeApi, subprocess.Popen[bytes]] | None = None

    def invoke(self, event: Json, seconds: float | None = None) -> Any:
        if self.running is None:
            api = RuntimeApi()
            environment = self.environment | {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{api.server_port}"}
            with self.log.open("a") as log:
                self.running = api, subprocess.Popen([BINARY], env=environment, stdout=log, stderr=log)
        api, process = self.running
        api.events.put((event, seconds or self.timeout))
        while process.poll() is None:
            try:
                kind, result = api.results.get(timeout=0.02)
            except queue.Empty:
                continue
            if kind == "error":
                raise Failed(result["errorMessage"])
            return result
        self.stop()
        raise Failed("the process died")

    def kill(self) -> None:
        if running := self.running:
            running[1].kill()
            running[1].wait()

    def stop(self) -> None:
        self.kill()
        if self.running:
            self.running[0].shutdown()
            self.running[0].socket.close()
            self.running = None
