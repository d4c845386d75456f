"""The messages between a sender and a server. `docs/protocol.md` is their specification."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import (
    MAX_CHANNELS,
    ChannelName,
    Frame,
    Image,
    Offset,
    StreamInfo,
    check_frame_size,
    explain,
)

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5871"
MAX_HEADER_BYTES = 2**16
MAX_OPEN_RUNS = 128
MAX_PARTS = 2 + MAX_CHANNELS
MAX_NOTES = 8
"""In one ping, so that the longest still fit its header."""
RENEW_S = 1.0
"""How often a subscriber repeats an unanswered request."""

PixelType = Literal[
    "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
]  # fmt: skip
ErrorCode = Literal["malformed", "version", "refused", "unknown_run", "paused", "failed"]


class ProtocolError(ValueError):
    """A message that cannot be understood."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code: ErrorCode = code


def _check_name(name: str) -> str:
    # No separators and no leading dot, so the name is one visible folder on every system.
    if not re.fullmatch(r"\w([\w .+-]{0,98}[\w+-])?", name):
        raise ValueError(
            "a run's name is up to 100 letters, digits, spaces and _ . + -, starts with a letter, "
            "digit or _, and does not end with a space or a dot"
        )
    return name


RunName = Annotated[str, AfterValidator(_check_name)]
_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Offset = Annotated[float, Field(ge=-1e9, le=1e9)]


class _Request(BaseModel):
    # A field that this release does not know could change what a frame means.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: int = VERSION
    token: Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{8,64}$")]


class Start(_Request):
    """Opens a run, or opens it again. Repeating it is harmless."""

    type: Literal["start"] = "start"
    name: RunName
    stream: StreamInfo = StreamInfo()
    resume: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """Names the frames, so that a later sender with another token can go on with them."""


class FrameHeader(_Request):
    """Describes the pixels in the next parts of the message."""

    type: Literal["frame"] = "frame"
    index: _Count
    shape: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=2, max_length=3)]
    dtype: PixelType
    time_s: Annotated[float, Field(ge=-1e15, le=1e15)] | None = None
    waited_s: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    offset_um: tuple[_Offset, _Offset, _Offset] = (0.0, 0.0, 0.0)
    channels: Annotated[tuple[ChannelName, ...], Field(max_length=MAX_CHANNELS)] = ()

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        check_frame_size((1 + len(self.channels), *self.shape), np.dtype(self.dtype))
        return self


class Lost(_Request):
    """Stands in for a frame of which the sender has no copy left."""

    type: Literal["lost"] = "lost"
    index: _Count


class Ping(_Request):
    """Asks for the run's status, and shows that the sender is alive."""

    type: Literal["ping"] = "ping"
    sent: _Count
    queued: _Count = 0
    skipped: _Count = 0
    first_note: _Count = 0
    notes: Annotated[tuple[Note, ...], Field(max_length=MAX_NOTES)] = ()


class End(_Request):
    """Closes a run once its frames have been tracked. Repeating it is harmless."""

    type: Literal["end"] = "end"
    sent: _Count
    skipped: _Count = 0
    interrupted: Annotated[str, Field(max_length=2000)] | None = None


class Subscribe(_Request):
    """Asks for one update of the run with this name, or else with this token."""

    type: Literal["subscribe"] = "subscribe"
    name: RunName | None = None
    index: _Count = 0


class _Reply(BaseModel):
    # Unknown fields are ignored, so that a sender keeps working with a later server.
    model_config = ConfigDict(frozen=True)

    version: int = VERSION


class Status(_Reply):
    """How far a run has got."""

    type: Literal["status"] = "status"
    token: str
    received: _Count
    tracked: _Count
    released: _Count
    credit: _Count
    noted: _Count = 0
    resend: bool = False
    finished: bool = False


class Error(_Reply):
    """A message was rejected, or a run has failed."""

    type: Literal["error"] = "error"
    token: str | None = None
    code: str
    message: str


class FrameFacts(BaseModel):
    """The fields of a `Snapshot` that are not arrays."""

    t: int
    time_s: float | None = None
    interval_s: float | None = None
    shape: tuple[int, ...]
    offset_um: Offset
    drift_um: Offset


class UpdateHeader(_Reply):
    """Describes the tables in the next parts of the message."""

    type: Literal["update"] = "update"
    index: _Count
    finished: bool
    frames: tuple[FrameFacts, ...]


Request = Start | FrameHeader | Lost | Ping | End | Subscribe
Reply = Status | Error | UpdateHeader
_M = TypeVar("_M")
_REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])
_REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="type")])


class _Versioned(BaseModel):
    version: int


def encode(message: Request | Reply) -> bytes:
    """A header as UTF-8 JSON."""
    return message.model_dump_json(exclude_none=True).encode()


def wire_pixels(image: Image) -> Image:
    """An image in the protocol's layout: C order, little-endian."""
    return np.asarray(image, dtype=image.dtype.newbyteorder("<"), order="C")


def decode_request(parts: Sequence[memoryview]) -> tuple[Request, Frame | None]:
    """Validate a sender's message. The frame, if there is one, shares the message's memory."""
    request = _decode(_REQUEST, parts[0])
    expected = 2 + len(request.channels) if isinstance(request, FrameHeader) else 1
    if len(parts) != expected:
        found = len(parts) if len(parts) <= MAX_PARTS else f"over {MAX_PARTS}"
        raise ProtocolError(
            "malformed", f"a {request.type} message has {expected} part(s), not {found}"
        )
    if not isinstance(request, FrameHeader):
        return request, None
    image, *others = (_pixels(request, part) for part in parts[1:])
    channels = dict(zip(request.channels, others, strict=True))
    return request, Frame(image, request.time_s, request.offset_um, channels)


def _pixels(header: FrameHeader, part: memoryview) -> Image:
    dtype = np.dtype(header.dtype).newbyteorder("<")
    if (size := check_frame_size(header.shape, dtype)) != part.nbytes:
        raise ProtocolError(
            "malformed",
            f"frame {header.index} should have {size} bytes of pixels, not {part.nbytes}",
        )
    image = np.frombuffer(part, dtype).reshape(header.shape)
    # Small messages lie unaligned in a shared buffer, and only those are copied.
    return np.require(image, requirements=["ALIGNED", "WRITEABLE"])


def decode_reply(header: bytes) -> Reply:
    """Validate a server's message."""
    return _decode(_REPLY, memoryview(header))


def _decode(adapter: TypeAdapter[_M], header: memoryview) -> _M:
    if header.nbytes > MAX_HEADER_BYTES:
        raise ProtocolError("malformed", f"the header is over {MAX_HEADER_BYTES} bytes")
    text = bytes(header)
    try:
        version = _Versioned.model_validate_json(text, strict=True).version
        if version != VERSION:
            raise ProtocolError(
                "version", f"protocol version {version} was sent, but this side speaks {VERSION}"
            )
        return adapter.validate_json(text, strict=True)
    except ValidationError as error:
        raise ProtocolError("malformed", f"bad header: {explain(error)}") from None
