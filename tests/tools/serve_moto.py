"""Serves moto on a free loopback port, prints its URL, and stops when standard input closes."""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from lambda_host import with_functions
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
from state_machines import run_state_machines
from werkzeug.serving import make_server
from werkzeug.test import Client
from werkzeug.wsgi import get_input_stream

HOST = "127.0.0.1"
FIRST_CALLS = {
    "dynamodb": "DynamoDB_20120810.ListTables",
    "kms": "TrentService.ListKeys",
    "s3": None,
    "secretsmanager": "secretsmanager.ListSecrets",
    "ssm": "AmazonSSM.DescribeParameters",
}


def one_at_a_time(app: WSGIApplication) -> WSGIApplication:
    """Makes conditional writes atomic, as AWS's are. Left to itself, moto lets two racing writers win."""
    turn = threading.Lock()

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # Read first, so that a client that stalls in mid-request holds up no other.
        environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        with turn:
            return app(environ, start_response)

    return serve


def load_services(app: WSGIApplication) -> None:
    """moto loads a service on first use, which takes seconds that a test with a deadline does not have."""
    for service, target in FIRST_CALLS.items():
        headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/{service}/aws4_request"}
        if target:
            headers |= {"X-Amz-Target": target, "Content-Type": "application/x-amz-json-1.0"}
            reply = Client(app).post(data="{}", headers=headers)
        else:
            reply = Client(app).get(headers=headers)
        if reply.status_code != 200:
            sys.exit(f"moto cannot serve {service}: {reply.status} {reply.text}")


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    run_state_machines()
    # Outside the lock, since a function calls moto while it is invoked.
    app = with_functions(one_at_a_time(DomainDispatcherApplication(create_backend_app)))
    load_services(app)
    server = make_server(HOST, 0, app, threaded=True, request_handler=MotoRequestHandler)
    # By these the functions and the state machines find it.
    os.environ.update(AWS_ENDPOINT_URL=f"http://{HOST}:{server.port}", MOTO_PORT=str(server.port))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://{HOST}:{server.port}", flush=True)
    # The pipe closes however the parent ends, SIGKILL included.
    sys.stdin.read()


if __name__ == "__main__":
    main()
