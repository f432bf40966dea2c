"""The review app: a local server, its JSON API, and the page in static/."""
