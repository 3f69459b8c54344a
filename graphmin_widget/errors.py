"""The errors that users see. Each message says what to do next."""


class GraphminError(RuntimeError):
    """The search cannot start or continue. The message says why."""


class NothingFails(GraphminError):
    """The model ran without the failure that was asked for."""
