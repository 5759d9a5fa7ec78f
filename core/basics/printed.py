"""A program's output as a log keeps it: what a terminal would have been left showing."""

import re

MAX_LOG_CHARACTERS = 5_000_000

_CURSOR_UP = re.compile(r"\x1b\[1?A")
_COLOUR_OR_MOVE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Printed:
    """`lines` are the whole lines not yet stored, and `position` characters came before."""

    def __init__(self) -> None:
        self.lines, self.position = "", 0
        self._open_line, self._full = "", False

    def add(self, text: str) -> None:
        """Add output, up to the limit. A progress bar that redraws itself keeps its last state."""
        for index, part in enumerate(_CURSOR_UP.split(text)):
            if self._full:
                return
            if index:
                start = self.lines.rfind("\n", 0, -1) + 1
                self.lines, self._open_line = self.lines[:start], self.lines[start:-1]
            self._write(_COLOUR_OR_MOVE.sub("", part))

    def close(self) -> None:
        """Take in the last line. Until then it waits for its end, so no password is cut in two."""
        self.lines, self._open_line = self.lines + self._open_line.rstrip("\r"), ""

    def mark_stored(self) -> None:
        """Move past `lines`."""
        self.lines, self.position = "", self.position + len(self.lines)

    def _write(self, text: str) -> None:
        *whole, rest = (self._open_line + text).split("\n")
        lines = "".join(line.rstrip("\r").rpartition("\r")[2] + "\n" for line in whole)
        self._open_line = rest[rest.rstrip("\r").rfind("\r") + 1 :]
        room = MAX_LOG_CHARACTERS - self.position - len(self.lines)
        if len(lines) + len(self._open_line) > room:
            lines = lines[: lines.rfind("\n", 0, room) + 1]
            lines += f"[output past {MAX_LOG_CHARACTERS:,} characters is not kept]\n"
            self._open_line, self._full = "", True
        self.lines += lines
