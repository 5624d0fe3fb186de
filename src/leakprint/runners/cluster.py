"""Dask, which would run a lost worker's tasks again elsewhere: so each task is tied to one worker."""

import sys
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from leakprint.errors import AuditError, UsageError
from leakprint.referee.layout import Inputs
from leakprint.runners.copies import Reply
from leakprint.runners.probe import ProbeInput
from leakprint.runners.remote import Dispatch, ExecutorChannel, Request, Setup, close_state, lost

_WAIT_SECONDS = 10


def dask_client(executor: object, resources: ExitStack) -> Any:
    """The client that `executor` is, belongs to or gives the address of. None if it is none of Dask's."""
    if isinstance(executor, str):
        return resources.enter_context(_connect(executor))
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    client = getattr(executor, "_client", executor) if isinstance(executor, Executor) else executor
    return client if isinstance(client, distributed.Client) else None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("a cluster needs Dask: pip install 'dask[distributed]'") from None
    try:
        return Client(address, timeout=_WAIT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise UsageError(f"{address!r} is not the address of a Dask scheduler: {error}") from None
    except OSError as error:
        raise AuditError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def dask_threads(client: Any, dispatch: Dispatch, resources: ExitStack) -> list[str]:
    """The address of each worker, once for each of its threads."""
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        threads = client.nthreads()
    except Exception as error:
        raise AuditError(f"the Dask cluster has no worker to use: {error}") from None
    resources.callback(_close_states, client, dispatch.audit)
    return [address for address, count in threads.items() for _ in range(count)]


def _close_states(client: Any, audit: str) -> None:
    with suppress(Exception):  # the cluster may be gone, or a worker stuck
        client.run(close_state, audit, on_error="ignore", callback_timeout=_WAIT_SECONDS)


class DaskChannel(ExecutorChannel):
    """A channel to one worker. It sends the mechanism once, so a restarted worker can call nothing."""

    def __init__(self, client: Any, address: str, dispatch: Dispatch) -> None:
        super().__init__(client, dispatch)
        self._submit = partial(
            client.submit, pure=False, retries=0, workers=[address], allow_other_workers=False
        )
        self._client, self._address, self._settled = client, address, False

    def visit(self, inputs: Inputs, sample: ProbeInput | None, max_calls: int) -> Reply:
        if not self._settled:
            if self._ask(Request(self._dispatch.audit)) == "mechanism":
                self._ask(Request(self._dispatch.audit, self._dispatch.setup))
            self._settled = True
        return super().visit(inputs, sample, max_calls)

    def _resupply(self) -> Setup:
        raise lost(f"the Dask worker at {self._address} was started again")

    def _running(self, future: Any) -> bool:
        if self._address not in self._client.nthreads():
            raise lost(f"the Dask worker at {self._address} has left the cluster")
        return True
