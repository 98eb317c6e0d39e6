"""A console's bytes as text: as a terminal may be given them, and as lines to keep. A server is not trusted."""

import codecs
import re
from collections import deque
from collections.abc import Iterator

LINES = 100
LONGEST_LINE = 2000
LONGEST_CODE = 4096

_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[\]PX^_][^\x07\x18\x1a\x1b\n]*(?:\x07|\x1b\\|(?=[\x18\x1a\n]|\x1b[^\\]))"  # a string, such as a title
    r"|\x1b(?![\[\]PX^_])[ -/]*[0-~]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x18\x1a\x1b\n]*\x1b?|[ -/]*)\Z")
_NUMBER = "[0-9]{0,4}"
_DRAWS = re.compile(
    rf"\x1b(?:[78DEHM=>]|[()][0AB]|\[(?:{_NUMBER}[@A-GIKLMPSTXZ`abdeg]|{_NUMBER}(?:;{_NUMBER})?[Hfr]|0?[0-2]?J|[su]"
    rf"|[0-9;:]{{0,64}}m|4[hl]|\?(?:1|6|7|12|25|47|104[789])(?:;(?:12|25))?[hl]))"
)
"""Moving, erasing, scrolling, colours, line drawing and the alternate screen. Nothing that asks, or sets a window."""
_MOVES_ON = re.compile(r"\x1b(?:[DE]|\[[0-9;]*[BEHdf])")
_HARMLESS_CONTROLS = "\b\t\n\v\f\r\x0e\x0f"
_RESET, _CLEAR = "\x1bc", "\x1b[0m\x1b[H\x1b[2J"
_NOT_UTF_8 = re.compile(r"[\udc80-\udcff][^\x00-\x7f]*")


class _Pieces:
    """Splits a stream into escape codes and single characters, wherever its chunks were cut."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._rest = self._in_box = ""

    def _decoded(self, data: bytes) -> str:
        """A BIOS draws its boxes in code page 437. Some corners are valid UTF-8, but follow a line that is not."""
        text, repeated = self._in_box + self._decoder.decode(data), len(self._in_box)
        runs = list(_NOT_UTF_8.finditer(text))
        self._in_box = "\udcc4" if runs and runs[-1].end() == len(text) else ""
        return _NOT_UTF_8.sub(lambda run: run[0].encode(errors="surrogateescape").decode("cp437"), text)[repeated:]

    def of(self, data: bytes) -> Iterator[str]:
        text = self._rest + self._decoded(data)
        self._rest, at = "", 0
        while at < len(text):
            piece = text[at]
            if piece == "\x1b":
                if code := _CODE.match(text, at, at + LONGEST_CODE):
                    piece = code[0]
                elif len(text) - at < LONGEST_CODE and _UNFINISHED.match(text, at):
                    self._rest = text[at:]
                    return
            at += len(piece)
            yield piece


class Screen:
    """Lets through what a BIOS menu or a shell needs to draw, and nothing that makes a terminal act or answer."""

    def __init__(self) -> None:
        self._pieces = _Pieces()
        self._is_alternate = False

    def filtered(self, data: bytes) -> str:
        shown = []
        for piece in self._pieces.of(data):
            if piece == _RESET:
                shown.append(_CLEAR)
            elif piece.isprintable() or piece in _HARMLESS_CONTROLS or _DRAWS.fullmatch(piece):
                shown.append(piece)
                if re.match(r"\x1b\[\?(47|1047|1049)", piece):
                    self._is_alternate = piece.endswith("h")
        return "".join(shown)

    def put_back(self) -> str:
        """Undoes each mode that may have been let through."""
        modes = "\x1b7\x1b[?6l\x1b[r\x1b8\x1b[0m\x1b(B\x0f\x1b>\x1b[4l\x1b[?1l\x1b[?7h\x1b[?25h"
        return "\x1b[?1049l" * self._is_alternate + modes


class Tail:
    """The last lines. Codes that draw are dropped, and any other is spelled out."""

    def __init__(self) -> None:
        self._pieces = _Pieces()
        self._done: deque[str] = deque(maxlen=LINES)
        self._line = ""

    @property
    def lines(self) -> list[str]:
        """With the one that has no end yet, such as a prompt."""
        return [*self._done, *filter(None, [self._line.rstrip()])][-LINES:]

    def take(self, data: bytes) -> list[str]:
        """Returns the lines that `data` has ended or added to."""
        touched = []
        for piece in self._pieces.of(data):
            if piece in "\r\n" or _MOVES_ON.fullmatch(piece):
                line, self._line = self._line.rstrip(), ""
                if line and (not self._done or line != self._done[-1]):
                    self._done.append(line)
                    touched.append(line)
            elif len(self._line) < LONGEST_LINE and piece not in ("\0", _RESET) and not _DRAWS.fullmatch(piece):
                self._line = (self._line + spelled_out(piece))[:LONGEST_LINE]
        return [*touched, self._line]


def spelled_out(text: str) -> str:
    """With control characters as `cat -v` shows them."""

    def spelling(char: str) -> str:
        return " " if char == "\t" else f"^{chr(ord(char) ^ 0x40)}" if char.isascii() else "?"

    return "".join(char if char.isprintable() else spelling(char) for char in text)
