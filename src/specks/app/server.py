"""The web server: the API, the page's files, and the guard before both."""

import mimetypes
import secrets
import socket
from pathlib import Path
from threading import Thread
from typing import Self

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from specks.app import answers, checking, folder, gallery, pictures, predicting, specimen
from specks.app.guard import Guard
from specks.app.messages import file_fault, invalid_value, plain_words
from specks.app.session import Session
from specks.app.workspace import NotFound
from specks.core.errors import SpecksError
from specks.core.version import __version__
from specks.labels.edits.changes import Conflict
from specks.labels.edits.records import printable

HOST = "127.0.0.1"
STATIC = Path(__file__).with_name("static")

_ABOUT = (
    "Every request needs the token of the printed link, as `?token=` or as `Authorization: Bearer`. Coordinates are "
    'pixels of the full-size image as a viewer shows it. A refusal is `{"detail": reason}`.'
)


class Review:
    """A running server. Open `url` in a browser; `close` it, or use it in a `with` block."""

    def __init__(self, session: Session, listener: socket.socket) -> None:
        self.session, self.token = session, secrets.token_urlsafe(24)
        self.port: int = listener.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}/?token={self.token}"
        self.edits = session.workspace.store.file
        # With no access log, which would hold the token, and no logging set up in a program that embeds it.
        config = uvicorn.Config(
            Guard(build_app(session, self.token), self.token),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
            timeout_keep_alive=600,  # A program must not lose its connection between two requests.
        )
        self._server = uvicorn.Server(config)
        self._thread = Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Block until another thread closes it, or Ctrl+C raises KeyboardInterrupt."""
        while self._thread.is_alive():
            self._thread.join(0.5)

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self.session.close()


def listen(port: int) -> socket.socket:
    """Open a socket on the loopback address. Port 0 is any that is free."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise SpecksError(f"Port {port} cannot be used: {error}. Choose another --port, or leave it out.") from error
    # Connections inherit this. Without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_app(session: Session, token: str) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from the internet.
    app = FastAPI(
        title="specks review",
        version=__version__,
        description=_ABOUT,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        # It would also hand addresses, and so names and the token, to any exporter that the environment sets up.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.session = session
    for module in (folder, answers, gallery, pictures, predicting, specimen, checking):
        app.include_router(module.router, prefix="/api")
    for error in (SpecksError, OSError, RequestValidationError):
        app.add_exception_handler(error, _refuse)
    # Windows takes this from its registry, where it is often text/plain, and browsers then refuse the modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount(f"/static/{token}", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse((STATIC / "index.html").read_text(encoding="utf-8").replace("{token}", token))

    return app


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        detail = " ".join(map(invalid_value, error.errors()[:5]))
    else:
        detail = file_fault(error) if isinstance(error, OSError) else plain_words(str(error))
    status = 409 if isinstance(error, Conflict) else 404 if isinstance(error, NotFound | FileNotFoundError) else 422
    return JSONResponse({"detail": printable(detail)}, status)
