"""The records of review files of format versions 1 and 2, as today's. Version 2 only added keys to version 1."""

from hashlib import blake2b
from pathlib import Path
from typing import Any

from specks.labels.edits.records import place_ids

PARTIAL = "partial-"
"""Starts a digest of only the first 256 KB of a file, and in version 2 of as much from its middle."""

_QUANTITIES = {
    "faecal": ("chamber", "factor", "coverage", "faeces_g", "suspension_ml", "depth_mm"),
    "urine": ("field_number", "depth_mm", "concentration"),
    "count": ("depth_mm", "volume_ul", "dilution", "faeces_g", "suspension_ml"),
}
"""What each assay took from a specimen's one set of quantities."""


def picture(old: dict[str, Any]) -> dict[str, Any]:
    """Keep what a person did to an image, and name a model's objects by their place. Proposals are made anew."""
    revision = old.get("edited", 0)
    items = old.get("items", []) if revision else []
    found = [item for item in items if item["origin"] == "model"]
    for item, name in zip(found, place_ids(i["first"][1] if "first" in i else i["box"] for i in found), strict=True):
        item["id"] = name
    start, _, length = old.get("digest", "").partition("-")
    return old | {
        "items": [item for item in items if item["state"] != "proposed"],
        "distinct": [item["id"] for item in items if item["state"] == "proposed"],
        "revision": revision,
        "edited": bool(revision),
        "digest": f"{PARTIAL}{start}-{old.get('middle_digest', '').partition('-')[0]}-{length}",
    }


def settings(old: dict[str, Any]) -> dict[str, Any]:
    """Give each assay the quantities that it took."""
    quantities: dict[str, dict[str, Any]] = {}
    for specimen, given in old.get("quantities", {}).items():
        for assay, names in _QUANTITIES.items():
            if own := {name: value for name, value in given.items() if name in names}:
                quantities.setdefault(assay, {})[specimen] = own
    return old | {"quantities": quantities}


def matches_in_part(stored: str, image: Path) -> bool:
    """Return whether a `PARTIAL` digest is that of an image. The image's next edit stores a digest of all of it."""
    start, middle, length = stored.removeprefix(PARTIAL).split("-")
    try:
        size = image.stat().st_size
        return length == str(size) and start == _hash(image, 0) and middle in ("", _hash(image, size // 2))
    except OSError:
        return False


def _hash(image: Path, start: int) -> str:
    with image.open("rb") as file:
        file.seek(start)
        return blake2b(file.read(256 * 1024), digest_size=8).hexdigest()
