"""Ingest's HTTP front: `POST /ingest` and `GET /healthz`."""

import asyncio
import hmac
from collections.abc import Callable

import orjson
from aiohttp import web

from services.ingest.intake import Reply, Request
from services.ingest.parsing import MAX_BODY_BYTES

RETRY_AFTER_SEC = 2
MAX_QUEUED_BYTES = 8 * MAX_BODY_BYTES

_TOO_LARGE = Reply(413, {"error": f"a request may have {MAX_BODY_BYTES} bytes at most"})
_UNREADABLE = Reply(400, {"error": "the body was cut short, or does not match its Content-Encoding"})


def _response(reply: Reply) -> web.Response:
    headers = {503: {"Retry-After": str(RETRY_AFTER_SEC)}, 401: {"WWW-Authenticate": "Bearer"}}.get(reply.status)
    body = orjson.dumps(reply.body, option=orjson.OPT_APPEND_NEWLINE)
    return web.Response(status=reply.status, body=body, content_type="application/json", headers=headers)


class Front:
    def __init__(self, submit: Callable[[Request], None], can_accept: Callable[[], bool], token: str | None) -> None:
        """`submit` hands a request to intake, which answers it from another thread."""
        self._submit = submit
        self._can_accept = can_accept
        self._authorization = token and f"Bearer {token}".encode()
        self._queued_bytes = 0
        self.app = web.Application(client_max_size=MAX_BODY_BYTES + 1)
        self.app.add_routes([web.post("/ingest", self._ingest), web.get("/healthz", self._health)])

    async def _health(self, _: web.Request) -> web.Response:
        return _response(Reply(200, {"ok": True}) if self._can_accept() else Reply(503, {"ok": False}))

    async def _ingest(self, request: web.Request) -> web.Response:
        return _response(self._refusal(request) or await self._store(request))

    def _refusal(self, request: web.Request) -> Reply | None:
        sent = request.headers.get("Authorization", "").encode(errors="replace")
        if self._authorization and not hmac.compare_digest(sent, self._authorization):
            return Reply(401, {"error": "send the token as `Authorization: Bearer TOKEN`"})
        # Only browsers send an Origin. Without this, any web page could post readings to a laptop's loopback.
        if not self._authorization and "Origin" in request.headers:
            return Reply(403, {"error": "web pages may not post packets"})
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return _TOO_LARGE
        if self._queued_bytes > MAX_QUEUED_BYTES:
            return Reply(503, {"error": "too many requests are waiting"})
        return None

    async def _store(self, request: web.Request) -> Reply:
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _TOO_LARGE
        except (ConnectionError, web.RequestPayloadError):
            return _UNREADABLE
        loop = asyncio.get_running_loop()
        answered: asyncio.Future[Reply] = loop.create_future()

        def settle(reply: Reply) -> None:
            self._queued_bytes -= len(body)
            if not answered.done():
                answered.set_result(reply)

        def reply_from_intake(reply: Reply) -> None:
            loop.call_soon_threadsafe(settle, reply)

        self._queued_bytes += len(body)
        self._submit(Request(body, request.content_type == "application/x-ndjson", reply_from_intake))
        return await answered
