"""A TCP relay on loopback that can be cut as a network is: bytes vanish, and neither end is told."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    """A connection that has lost a byte stays silent for good. One that was idle through a cut works after it."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.target = self.server_address[1], target
        self.is_cut = False
        self.cut_after = None
        """Given a connection's last two pieces from its client, whether to cut once the second has been passed on."""
        self.sockets = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.hang_up()
        for it in self.sockets:
            it.close()

    def hang_up(self):
        """End the cut, and tell both ends of every connection that it is over."""
        self.is_cut = False
        for it in list(self.sockets):
            _hang_up(it)

    def shutdown_request(self, request):
        """Keep it open, since closing would tell the client."""


class _Connection(BaseRequestHandler):
    def handle(self):
        client, self.is_broken = self.request, self.server.is_cut
        self.server.sockets.append(client)
        if self.is_broken:
            return
        try:
            server = socket.create_connection(("127.0.0.1", self.server.target))
        except ConnectionRefusedError:
            _hang_up(client)
            return
        self.server.sockets.append(server)
        for it in client, server:
            it.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._pass_on, args=[server, client], daemon=True).start()
        self._pass_on(client, server)

    def _pass_on(self, source, sink):
        relay, last = self.server, b""
        with suppress(OSError):
            while piece := source.recv(1 << 20):
                self.is_broken |= relay.is_cut
                if self.is_broken:
                    continue
                if source is self.request and (is_due := relay.cut_after) and is_due(last, piece):
                    relay.is_cut = True
                sink.sendall(last := piece)
        if not (self.is_broken or relay.is_cut):
            _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
