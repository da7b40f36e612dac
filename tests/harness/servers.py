"""Small loopback servers: any handler, a forward proxy, and a fault-injecting proxy for the API server."""

import contextlib
import dataclasses
import http.server
import json
import re
import select
import socket
import ssl
import struct
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_arguments):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, code, body, headers=()):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        self.send_response(code)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler, identity=None):
        super().__init__(("127.0.0.1", 0), handler)
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*identity)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.connections = 0
        self.closing = threading.Event()

    def process_request(self, *arguments):
        self.connections += 1
        super().process_request(*arguments)

    def handle_error(self, *_arguments):
        """Clients that hang up are what many tests are about."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


def splice(client, host, port):
    assert host == "127.0.0.1"
    with socket.create_connection((host, port)) as upstream:
        while ready := select.select([client, upstream], [], [], 10)[0]:
            if not (data := ready[0].recv(1 << 16)):
                return
            (upstream if ready[0] is client else client).sendall(data)


class Tunnel(Handler):
    """An HTTP proxy. Its server's requests are the headers of each CONNECT."""

    def do_CONNECT(self):
        self.server.requests.append(self.headers)
        self.send_response(200)
        self.end_headers()
        host, port = self.path.split(":")
        splice(self.connection, host, int(port))
        self.close_connection = True


class Socks(Handler):
    def handle(self):
        self.connection.recv(16)
        self.connection.sendall(b"\5\0")
        request = self.connection.recv(10)
        self.server.requests.append(request)
        self.connection.sendall(b"\5\0\0\1" + bytes(6))
        splice(self.connection, socket.inet_ntoa(request[4:8]), int.from_bytes(request[8:], "big"))


@dataclasses.dataclass
class Fault:
    pattern: str
    act: object
    times: int


class Relay(Handler):
    """Passes requests on to the API server, except where a fault says otherwise."""

    def relay(self):
        self.sent = self.body()
        self.path = self.path.removeprefix(self.server.prefix)
        line = f"{self.command} {self.path}"
        self.server.requests.append(line)
        fault = next((fault for fault in self.server.faults if fault.times and re.search(fault.pattern, line)), None)
        if fault:
            fault.times -= 1
        (fault.act if fault else type(self).forward)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    @contextlib.contextmanager
    def upstream(self):
        with contextlib.closing(self.server.plane.connect()) as connection:
            connection.request(self.command, self.path, self.sent, dict(self.headers))
            yield connection.getresponse()

    def upgrade(self, limit=None):
        """Passes a WebSocket on. With a limit, it is cut once that many bytes have gone either way."""
        with contextlib.closing(self.server.plane.connect()) as connection:
            connection.request(self.command, self.path, headers=dict(self.headers))
            upstream, passed, self.close_connection = connection.sock, 0, True
            while limit is None or passed < limit:
                ready = [upstream] if upstream.pending() else select.select([self.connection, upstream], [], [], 60)[0]
                if not ready or not (data := ready[0].recv(1 << 16)):
                    return
                (upstream if ready[0] is self.connection else self.connection).sendall(data)
                passed += len(data)

    def forward(self):
        if self.headers["Upgrade"]:
            return self.upgrade()
        with self.upstream() as response:
            if "watch=true" not in self.path:
                headers = [header for header in response.getheaders() if header[0] in ("Content-Type", "Warning")]
                return self.answer(response.status, response.read(), headers)
            self.send_response(response.status)
            self.send_header("Connection", "close")
            self.end_headers()
            for event in response:
                self.wfile.write(event)

    def commit(self):
        with self.upstream() as response:
            response.read()

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def stall(self):
        self.server.closing.wait(60)
        self.close_connection = True


class FaultyProxy(Server):
    def __init__(self, plane, relay=Relay):
        super().__init__(relay)
        self.plane, self.faults, self.prefix = plane, [], ""

    def inject(self, pattern, act, times=1):
        """act(relay) handles the next requests whose 'METHOD path' matches. A negative count is for ever."""
        self.faults.append(Fault(pattern, act, times))

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def writes(self):
        return [line for line in self.requests if not line.startswith("GET") and "dryRun" not in line]

    def writes_to_members(self):
        """Without those to the set 'app' itself: its lock and its revisions."""
        return [line for line in self.writes() if not re.search(r"/secrets/(app|k8s-template\.revision[\w.]+)\?", line)]


def status(code, reason, **headers):
    body = {"kind": "Status", "apiVersion": "v1", "code": code, "reason": reason, "message": reason}
    return lambda relay: relay.answer(code, body, [(k.replace("_", "-"), v) for k, v in headers.items()])


def after(act):
    """Somebody else gets in just before the request."""
    return steps(lambda _relay: act(), lambda relay: relay.forward())


def steps(*acts):
    return lambda relay: [act(relay) for act in acts]
