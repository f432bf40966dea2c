"""Who may talk to the server: this machine, this page, and only with the link's token."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 64 * 2**20
"""In the body of a request."""

_TOO_LARGE = f"The upload is over the limit of {MOST_BYTES >> 20} MB. Use 'specks predict' for larger files."
_LOOPBACK = re.compile(r"(?i)(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port, so that an SSH tunnel works."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'self'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Middleware that checks each request. It sets no cookie, which every local server would be sent."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MOST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def headed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, counted, headed)

    def _refusal(self, request: Request) -> JSONResponse | None:
        host = request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return JSONResponse({"detail": "The server answers only as 127.0.0.1 or localhost."}, 403)
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return JSONResponse({"detail": "The server does not answer pages of other origins."}, 403)
        offered = (
            request.query_params.get("token", ""),
            request.headers.get("authorization", "").removeprefix("Bearer "),
            # The page's own files lie under the token, so that their relative imports carry it.
            request.scope["path"].removeprefix("/static/").partition("/")[0],
        )
        if not any(secrets.compare_digest(token.encode(errors="replace"), self._token) for token in offered):
            detail = "Open the link that 'specks review' printed, or send its token as 'Authorization: Bearer TOKEN'."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None
