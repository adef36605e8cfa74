"""Runs the functions that moto holds under AWS's Runtime Interface Emulator. moto itself would need Docker."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from moto.awslambda.models import lambda_backends
from moto.core.models import DEFAULT_ACCOUNT_ID
from werkzeug.wrappers import Request, Response

HOST = "127.0.0.1"
INVOCATION = re.compile("/2015-03-31/functions/(.+)/invocations")


def free_ports() -> tuple[int, int]:
    with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def post(port: int, event: bytes, emulator: subprocess.Popen[bytes]) -> bytes | None:
    """None if the emulator has exited, as it does when another process has taken a port."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while emulator.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                with opener.open(f"http://{HOST}:{port}/2015-03-31/functions/function/invocations", event) as reply:
                    return bytes(reply.read())
        time.sleep(0.02)
    return None


def run(bootstrap: Path, environment: dict[str, str], event: bytes) -> bytes:
    """Each invocation is a cold start."""
    for _ in range(5):
        port, runtime_port = free_ports()
        addresses = ["--runtime-interface-emulator-address", f"{HOST}:{port}"]
        addresses += ["--runtime-api-address", f"{HOST}:{runtime_port}"]
        command = [os.environ["TIDEMARK_TEST_EMULATOR"], *addresses, str(bootstrap)]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet) as emulator:
            try:
                if (reply := post(port, event, emulator)) is not None:
                    return reply
            finally:
                # It ends the function before it exits.
                emulator.send_signal(signal.SIGTERM)
    raise RuntimeError("the emulator exited at each start")


def invoke(name: str, event: bytes) -> Response:
    function = lambda_backends[DEFAULT_ACCOUNT_ID][os.environ["AWS_REGION"]].get_function(name)
    # moto's own are dummy credentials and its endpoint.
    environment = function.environment_vars | {key: it for key, it in os.environ.items() if key.startswith("AWS_")}
    environment |= {"AWS_LAMBDA_FUNCTION_NAME": function.function_name}
    environment |= {"AWS_LAMBDA_FUNCTION_TIMEOUT": str(function.timeout)}
    with tempfile.TemporaryDirectory() as task:
        bootstrap = Path(zipfile.ZipFile(io.BytesIO(function.code_bytes)).extract("bootstrap", task))
        bootstrap.chmod(0o755)
        reply = run(bootstrap, environment, event)
    if not reply.startswith(b"{"):
        reply = json.dumps({"errorType": "Sandbox.Timedout", "errorMessage": reply.decode()}).encode()
    has_failed = "errorType" in json.loads(reply)
    return Response(reply, headers={"X-Amz-Function-Error": "Unhandled"} if has_failed else {})


def with_functions(app: WSGIApplication) -> WSGIApplication:
    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if found := INVOCATION.fullmatch(urllib.parse.unquote(environ["PATH_INFO"])):
            return invoke(found[1], Request(environ).get_data())(environ, start_response)
        return app(environ, start_response)

    return serve
