"""The errors that users see. Each message says what to do next."""


class GraphminError(RuntimeError):
    """The search cannot start or continue. The message says why."""


class NothingFails(GraphminError):
    """The model ran without the failure that was asked for."""


class Inconclusive(NothingFails):
    """No failure was found, but not everything could be checked. The message says what was."""


class Unconfined(GraphminError):
    """A copy of the user's code cannot be run safely. The message completes "because"."""
