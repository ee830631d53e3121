class Refused(Exception):
    """Input that cannot be accepted. The message is for the person or program that sent it."""

    def __init__(self, detail: str, field: str | None = None, status: int = 400) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field
        self.status = status
