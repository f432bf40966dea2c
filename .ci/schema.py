"""Print the review app's OpenAPI schema, from which `npm run check` makes the front end's types."""

import json

from specks.app.server import build_app

print(json.dumps(build_app(None, "").openapi()))
