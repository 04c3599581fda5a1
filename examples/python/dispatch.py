"""An HTTP endpoint that gives each order a rider, once."""

import argparse
import os
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
from standardwebhooks import Webhook, WebhookVerificationError

DATABASE = os.environ["ACKORD_STORE"]
WEBHOOK = Webhook(os.environ["ACKORD_SIGNING_SECRET"])
MAX_BODY = 65536


def assign_rider(message_id: str, order: int, dish: str) -> None:
    # A delivery can be repeated, and its id is what tells.
    with psycopg.connect(DATABASE) as db:
        inserted = db.execute(
            "INSERT INTO riders VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [message_id, order],
        ).rowcount
    if inserted:
        print(f"order {order} has a rider: {dish!r}", flush=True)


class Endpoint(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        # An exception ends the request with no answer, so ackord tries again.
        self.send_response(self.receive())
        self.end_headers()

    def receive(self) -> HTTPStatus:
        length = int(self.headers.get("Content-Length", "0"))
        if not 0 <= length <= MAX_BODY:
            return HTTPStatus.BAD_REQUEST
        try:
            order = WEBHOOK.verify(self.rfile.read(length), dict(self.headers))
        except WebhookVerificationError:
            return HTTPStatus.UNAUTHORIZED
        # The id is in Idempotency-Key too, but this is the header that is signed.
        assign_rider(self.headers["webhook-id"], order["order"], order["dish"])
        return HTTPStatus.NO_CONTENT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080)
    with psycopg.connect(DATABASE) as db:
        db.execute(
            "CREATE TABLE IF NOT EXISTS riders"
            " (message_id text PRIMARY KEY, order_id bigint)"
        )
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Endpoint) as http:
        print(f"listening on http://127.0.0.1:{http.server_port}/", flush=True)
        http.serve_forever()


if __name__ == "__main__":
    main()
