from . import options


def serve(host: options.Host = "127.0.0.1", port: options.Port = 8000) -> None:
    """Serve the API and the dashboard."""
    from ..dashboards import server

    with server.listen(host, port) as listener:
        server.serve(options.open_database(), listener, "/")
