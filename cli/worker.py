def worker() -> None:
    pass
