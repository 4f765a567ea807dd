"""Adds the gateway's token to the conformance suite's requests, since the suite sends none.

Every other byte passes as it is, in both directions.
"""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Iterator

from gateway.harness import TOKEN

AUTHORIZATION = f"Authorization: Bearer {TOKEN}\r\n".encode()


def copy_requests(client: socket.socket, gateway: socket.socket) -> None:
    with contextlib.suppress(OSError), client.makefile("rb") as requests:
        while request_line := requests.readline():
            headers = []
            while (line := requests.readline()).strip():
                headers.append(line)
            fields = dict(header.lower().split(b":", 1) for header in headers)
            assert b"transfer-encoding" not in fields, "the proxy finds the end of a body only by its length"
            body = requests.read(int(fields.get(b"content-length", 0)))
            gateway.sendall(b"".join([request_line, AUTHORIZATION, *headers, b"\r\n", body]))
    with contextlib.suppress(OSError):
        gateway.shutdown(socket.SHUT_RDWR)


def copy_responses(gateway: socket.socket, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while received := gateway.recv(65536):
            client.sendall(received)


@contextlib.contextmanager
def proxy_to(port: int) -> Iterator[int]:
    """Yields the proxy's own port."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as gateway:
                for side in gateway, self.request:
                    side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                threading.Thread(target=copy_requests, args=[self.request, gateway], daemon=True).start()
                copy_responses(gateway, self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
