"""The console's routes. GET only reads, and every action is a POST."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import TypeAdapter, ValidationError

from cinga.console import actions
from cinga.console.devices import device_view, find_devices
from cinga.console.failures import failures
from cinga.console.guard import add_headers, refuse_strangers
from cinga.console.lane import Lane
from cinga.console.metrics import metrics_text
from cinga.console.overview import active_faults, overview
from cinga.deployment import Deployment
from cinga.journey.history import read_journey
from cinga.journey.waits import Waits
from pipeline.errors import InputError, Outage, WorkError, describe

_STATIC = Path(__file__).with_name("static")

Query = Mapping[str, str]

_COUNT: TypeAdapter[int] = TypeAdapter(actions.Count)
_MAX_BODY_BYTES = 64 * 1024


def console_app(deployment: Deployment) -> web.Application:
    watching, tracing, reading, acting, listing = (Lane(deployment) for _ in range(5))

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def metrics(_: web.Request) -> web.Response:
        snapshot = None
        with suppress(Outage):
            snapshot = await watching.run(lambda lane: lane.monitor.sample())
        return web.Response(body=metrics_text(snapshot), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(middlewares=[refuse_strangers, _explain_errors], client_max_size=_MAX_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get("/", page),
            web.get("/metrics", metrics),
            web.static("/static", _STATIC),
            web.get("/api/overview", _view(watching, lambda lane, _: overview(lane))),
            web.get("/api/faults", _view(listing, lambda lane, _: active_faults(lane.deployment))),
            web.get("/api/journey", _view(tracing, _journey)),
            web.get("/api/failures", _view(reading, _failures)),
            web.get("/api/devices", _view(reading, _devices)),
            web.get("/api/device", _view(reading, _device)),
            *(web.post(f"/api/{name}", _action(acting, action)) for name, action in actions.ACTIONS.items()),
        ]
    )
    return app


def _journey(lane: Lane, query: Query) -> object:
    stream_id = _COUNT.validate_python(query.get("stream_id"), strict=False)
    with lane.db.read() as tx:
        return read_journey(tx, lane.buffers, stream_id, Waits.read(tx, lane.deployment))


def _failures(lane: Lane, _: Query) -> object:
    with lane.db.read() as tx:
        return failures(tx, Waits.read(tx, lane.deployment))


def _devices(lane: Lane, query: Query) -> object:
    with lane.db.read() as tx:
        return find_devices(tx, query.get("find", ""))


def _device(lane: Lane, query: Query) -> object:
    until_us = _COUNT.validate_python(query.get("until_us", sys.maxsize), strict=False)
    with lane.db.read() as tx:
        return device_view(tx, query.get("id", ""), query.get("size", "readings"), until_us)


def _view(lane: Lane, read: Callable[[Lane, Query], object]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if not all(value.isprintable() for value in request.query.values()):
            raise InputError("the query has a control character")
        return _json(await lane.run(lambda lane: read(lane, request.query)))

    return handle


def _action(lane: Lane, act: Callable[[Lane, actions.Order], object]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        order = actions.Order.model_validate_json(await request.read())
        return _json(await lane.run(lambda lane: act(lane, order)))

    return handle


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        return _json({"error": describe(error)[0]}, 400)
    except InputError as error:
        return _json({"error": str(error)}, 400)
    except WorkError as error:
        return _json({"error": str(error)}, 503)
    except Outage as outage:
        return _json({"error": f"waiting for {outage}"}, 503)


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")
