"""Who may talk to a server: anyone on its own computer, and elsewhere only the holder of a key."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import zmq
from pydantic import AfterValidator, BaseModel, Field
from zmq.utils import z85

from livelineage.acquisition.addresses import is_loopback
from livelineage.acquisition.stream import explain

SERVER_FILE = "server.key"
CLIENTS = "clients"
_MOST_BYTES = 4096


class KeyFileError(ValueError):
    """A key that cannot be made or read."""


def _check_key(text: str) -> str:
    if not set(text.encode()) <= set(z85.Z85CHARS):
        raise ValueError("it is damaged")
    return text


_Key = Annotated[str, Field(min_length=40, max_length=40), AfterValidator(_check_key)]


class KeyFile(BaseModel):
    """A CURVE key pair in Z85. A client's file also has its server's public key."""

    public: _Key
    secret: _Key = Field(repr=False)
    server: _Key | None = None

    @classmethod
    def read(cls, file: str | os.PathLike[str]) -> Self:
        """Raises KeyFileError, naming the file."""
        try:
            with Path(file).expanduser().open("rb") as stream:
                return cls.model_validate_json(stream.read(_MOST_BYTES).decode("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else explain(error)
            raise KeyFileError(f"{file} is not a key from `livelineage keys`: {cause}") from None

    @classmethod
    def create(cls, file: Path, server: str | None = None) -> Self:
        """Make a pair, in a new file that only its owner can read."""
        public, secret = zmq.curve_keypair()
        key = cls(public=public.decode(), secret=secret.decode(), server=server)
        try:
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            raise KeyFileError(f"{file} already exists and is never overwritten") from None
        with os.fdopen(descriptor, "w", encoding="ascii") as stream:
            stream.write(key.model_dump_json(indent=2, exclude_none=True) + "\n")
        return key


def add_client(folder: Path, name: str) -> Path:
    """Make a client's key, and the server's if the folder has none. Returns the client's file."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or f"{name.lower()}.key" == SERVER_FILE:
        raise KeyFileError("a client's name is up to 64 letters, digits and _ . -, but not server")
    known = folder / CLIENTS / f"{name}.pub"
    if known.exists():
        raise KeyFileError(f"{name} has a key already; remove {known} to withdraw it")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    known.parent.mkdir(exist_ok=True)
    own = folder / SERVER_FILE
    server = KeyFile.read(own) if own.exists() else KeyFile.create(own)
    file = folder / f"{name}.key"
    known.write_text(KeyFile.create(file, server.public).public + "\n", "ascii")
    return file


def is_known(folder: Path, public: bytes) -> bool:
    """Whether a client's public key is among the folder's at this moment."""
    for file in (folder / CLIENTS).glob("*.pub"):
        with suppress(OSError):
            if file.read_bytes().strip() == public:
                return True
    return False


def is_local(endpoint: str) -> bool:
    """Whether only this computer can be at the other end. Other names may lead anywhere."""
    if endpoint.startswith(("ipc://", "inproc://")):
        return True
    match = re.fullmatch(r"tcp://\[?([\w.:]+)\]?:(\d+|\*)", endpoint)
    return match is not None and is_loopback(match[1])
