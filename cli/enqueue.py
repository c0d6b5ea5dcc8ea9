def enqueue() -> None:
    pass
