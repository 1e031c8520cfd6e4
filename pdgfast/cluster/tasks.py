"""Running tasks that share one value, which goes to each worker once."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pdgfast.errors import PDGError, require

distributed = require("distributed", "cluster")


class ClusterError(PDGError, RuntimeError):
    """A cluster that cannot be reached, or that lost a task for good."""


class Shared(distributed.WorkerPlugin):  # type: ignore[name-defined,misc]
    """The scheduler hands a plugin to every worker, also to one that joins or restarts later."""

    def __init__(self, value: object) -> None:
        self._pickled = pickle.dumps(value)

    def setup(self, worker: object) -> None:
        self.value = pickle.loads(self._pickled)


def _call(name: str, function: Callable[..., Any], *arguments: object) -> Any:
    return function(distributed.get_worker().plugins[name].value, *arguments)


class Tasks:
    """Calls of `function(value, *arguments)` on the workers."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self.futures: list[Any] = []

    def run(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Any]]:
        """Each call's number and future, as they finish."""
        submit = partial(self._client.submit, _call, self._name, function)
        futures = {
            submit(*call, key=f"{function.__name__}-{uuid.uuid4().hex}", priority=-i): i
            for i, call in enumerate(calls)
        }
        self.futures += futures
        for future in distributed.as_completed(futures, loop=self._client.loop):
            yield futures[future], future


def result(future: Any, what: str) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker as error:
        raise ClusterError(f"{what}: every worker that tried it died; out of memory?") from error
    except CancelledError as error:
        raise ClusterError(f"{what}: the scheduler was lost, or cancelled the task") from error


@contextmanager
def sharing(client: Any, value: object) -> Iterator[Tasks]:
    """Tasks on `value`. What is unfinished at the end of the block is cancelled."""
    name = f"pdgfast-{uuid.uuid4().hex}"
    tasks = Tasks(client, name)
    try:
        try:
            client.register_plugin(Shared(value), name=name)
        except Exception as error:
            raise ClusterError(
                f"cannot send the model to the cluster ({error}); the scheduler and the workers "
                "need the same version of pdgfast"
            ) from error
        yield tasks
    finally:
        if client.status == "running":
            with suppress(Exception):  # which would hide the error that brought us here
                client.cancel([future for future in tasks.futures if not future.done()])
                client.unregister_worker_plugin(name)
