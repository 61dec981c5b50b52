"""The newest rows and the XY chart: one front end in `web/`, which talks to a `Session` by WebSocket or widget."""
