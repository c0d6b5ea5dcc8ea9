def upload() -> None:
    pass
