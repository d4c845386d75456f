"""An update on the wire."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from livelineage.acquisition import protocol
from livelineage.acquisition.tables import pack, unpack
from livelineage.acquisition.updates import Snapshot, Update


def encode_update(update: Update) -> list[bytes | memoryview]:
    """The parts of a message."""
    snapshots = [*filter(None, [update.provisional]), *update.final]
    frames = [protocol.FrameFacts.model_validate(each, from_attributes=True) for each in snapshots]
    header = protocol.UpdateHeader(
        index=update.index, finished=update.provisional is None, frames=tuple(frames)
    )
    tables: list[NDArray[Any]] = [update.predicted, update.revised, update.withdrawn]
    for each in snapshots:
        tables += [each.nuclei, each.moves, each.events]
    return [protocol.encode(header), *map(pack, tables)]


def decode_update(header: protocol.UpdateHeader, parts: Sequence[bytes]) -> Update:
    """The inverse of `encode_update`, given the parts after the header."""
    predicted, revised, withdrawn, *rest = map(unpack, parts)
    snapshots = [
        Snapshot(**dict(facts), nuclei=nuclei, moves=moves, events=events)
        for facts, nuclei, moves, events in zip(
            header.frames, rest[::3], rest[1::3], rest[2::3], strict=True
        )
    ]
    provisional = None if header.finished else snapshots.pop(0)
    return Update(header.index, provisional, predicted, revised, withdrawn, tuple(snapshots))
