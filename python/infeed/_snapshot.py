"""A dataset, opened once."""

import json
import socket
import uuid
from typing import Any

from . import _native
from ._errors import DataError


class Snapshot:
    """A pipeline's shards, indexes and selections as they were at one moment.

    A forked child shares it. Any other process gets the list of shards, opens those when it first
    needs them, and refuses them if their contents have changed.
    """

    def __init__(self, pipeline: _native.Pipeline) -> None:
        self._key = uuid.uuid4()
        self._unopened = pipeline
        self._opened: _native.Pipeline | None = pipeline.snapshot(None)
        self._start = self._opened.state_at(0)
        self._listing: list[list[str]] | None = None

    def pipeline(self) -> _native.Pipeline:
        """The engine's pipeline, none of whose methods opens the dataset."""
        if self._opened is None:
            opened = self._unopened.snapshot(self._listing)
            self._check(opened)
            self._opened = opened
        return self._opened

    def following(self, earlier: "Snapshot") -> "Snapshot":
        """Has a copy from another process share what its pipeline already keeps in this one."""
        self._unopened = earlier._unopened
        return self

    def records(self) -> _native.Records:
        """The dataset's records."""
        return self.pipeline().records()

    def _check(self, opened: _native.Pipeline) -> None:
        here, there = json.loads(opened.state_at(0)), json.loads(self._start)
        if here != there:
            first = opened.listing()[0][0]
            raise DataError(
                f"the dataset that starts with {first} has other records on {socket.gethostname()} "
                f"than where it was first opened ({here['records']:,} against "
                f"{there['records']:,}); give every node the same shards, and leave them unchanged"
            )

    def __getstate__(self) -> dict[str, Any]:
        self._listing = self._listing or self.pipeline().listing()
        return vars(self) | {"_opened": None}

    def __deepcopy__(self, _: object) -> "Snapshot":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)
