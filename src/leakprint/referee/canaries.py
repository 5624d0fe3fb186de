"""Which canaries a training run includes. Neighbours differ by one."""

from leakprint.referee.streams import CounterSpace


class CanarySpace(CounterSpace):
    """Boolean arrays of one `length`. To set one is to add an example."""

    dtype = bool

    @property
    def relation(self) -> str:
        return "add-remove"
