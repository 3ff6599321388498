"""HTTP/1.1 that upgrades only Responses to a WebSocket.

It declines any other offer, such as `curl --http2` makes on plain HTTP. httptools would skip the
body of such a request, so its head is read again without the offer.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.responses.endpoint import RESPONSES


class PlainHttpProtocol(HttpToolsProtocol):
    def feed(self, data: bytes) -> None:
        """Raises httptools' errors."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            if not self._is_offered_upgrade():
                raise
            if self._takes_upgrade():
                self.handle_websocket_upgrade()
                return
            head = self._head_without_offer()
            # A new one, since this one takes nothing more after `Connection: close`.
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's.
            self.feed(head + data[offer.args[0] :])

    def on_headers_complete(self) -> None:
        if not self._is_offered_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._is_offered_upgrade():
            super().on_message_complete()

    def _is_offered_upgrade(self) -> bool:
        return self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"

    def _takes_upgrade(self) -> bool:
        is_idle = self.cycle is None or self.cycle.response_complete
        path = self.url.partition(b"?")[0].decode("latin-1")
        is_served = self.parser.get_method() == b"GET" and path in RESPONSES.paths
        return is_idle and is_served and self._get_upgrade() == b"websocket"

    def handle_websocket_upgrade(self) -> None:
        # It takes half a megabyte, and most workers never see a WebSocket.
        from app.server.websocket import WebSocketProtocol

        self.ws_protocol_class = WebSocketProtocol
        self.scope["method"] = "GET"
        super().handle_websocket_upgrade()

    def _head_without_offer(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        fields = [b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(fields))
