"""How a specimen's images relate: separate fields, overlapping tiles, planes of focus, or time points."""

from typing import Literal, get_args

LayoutName = Literal["fields", "tiles", "focus", "time"]
LAYOUTS = get_args(LayoutName)
