"""Serves an aiohttp application on a socket that is already listening."""

import asyncio
import socket
import threading

from aiohttp import web

_SHUTDOWN_SEC = 0.5


def serve_app(app: web.Application, listener: socket.socket, stop: threading.Event) -> None:
    async def serve() -> None:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SEC)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await asyncio.to_thread(stop.wait)
        await runner.cleanup()

    asyncio.run(serve())
