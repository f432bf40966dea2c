"""The JSON API. Images go by name and frame, and only names in the folder's own list ever become paths."""

from typing import Annotated

from fastapi import Depends, Query, Request

from specks.app.session import Session
from specks.labels.edits.records import Key


async def _session(request: Request) -> Session:
    return request.app.state.session


async def _key(image: Annotated[str, Query(description="As in /api/images.")], frame: int = 0) -> Key:
    return image, frame


Current = Annotated[Session, Depends(_session)]
Which = Annotated[Key, Depends(_key)]
