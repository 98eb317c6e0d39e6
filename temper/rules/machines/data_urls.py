"""The data: URLs in which an Ignition config carries its files."""

import base64
import zlib
from urllib.parse import unquote_to_bytes

MAX_BYTES = 2**20


def encoded(content: bytes) -> str:
    return f"data:;base64,{base64.b64encode(content).decode()}"


def decoded(source: str, compression: str | None) -> bytes:
    """A ValueError says what is wrong with the file."""
    header, comma, payload = source.partition(",")
    if not (header.startswith("data:") and comma):
        raise ValueError("its source is not a data: URL")
    data = unquote_to_bytes(payload)
    if header.endswith(";base64"):
        data = base64.b64decode(data, validate=True)
    if compression:
        unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            data = unpacker.decompress(data, MAX_BYTES + 1)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        if len(data) <= MAX_BYTES and not unpacker.eof:
            raise ValueError("it is cut short")
    if len(data) > MAX_BYTES:
        raise ValueError(f"it has more than {MAX_BYTES} bytes")
    return data
