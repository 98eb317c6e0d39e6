"""FRU data, in which a BMC keeps a server's maker, model and serial numbers."""

SIZE = 512


def image(manufacturer: str, model: str, board_serial: str, product_serial: str) -> bytes:
    board = _area(bytes(3), manufacturer, "Lab board", board_serial, "", "")  # after the date of its making
    product = _area(b"", manufacturer, model, "", "", product_serial, "", "")
    header = with_checksum(bytes([1, 0, 0, 1, 1 + len(board) // 8, 0, 0]))
    return (header + board + product).ljust(SIZE, b"\0")


def with_checksum(data: bytes) -> bytes:
    return data + bytes([-sum(data) % 256])


def _area(lead: bytes, *fields: str) -> bytes:
    body = lead + b"".join(bytes([0xC0 | len(text)]) + text.encode("latin-1") for text in fields) + b"\xc1"
    body += bytes(-(len(body) + 4) % 8)
    return with_checksum(bytes([1, (len(body) + 4) // 8, 0]) + body)
