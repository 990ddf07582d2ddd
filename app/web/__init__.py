"""The web app: one module a tab, and the HTTP API. It holds no logic of its own."""
