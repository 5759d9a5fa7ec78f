"""Follow a page of the manual as a reader would, one block of code after another."""

import os
import re
import shlex
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.support.data import ask
from tests.support.programs import free_port

ROOT = Path(__file__).parents[2]
PAGES = {
    file.stem: file.read_text()
    for file in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def blocks(page):
    """The language and text of each block of code. A `text` block is a diagram or a message."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M)
    return [(language, text) for language, text in found if language != "text"]


def saved_as(text):
    """The name of the file that a block is, if its first line gives one."""
    named = re.match(r"# ([\w/-]+\.(py|toml))\n", text)
    return named and named[1]


@contextmanager
def reading(page, cli=None, changes=(), programs=None):
    """A reader who must reach the end of the page.

    `changes` replaces text in its code, to shorten a run or fill in a name. With `cli`, worldlab's
    commands run in this process. `programs` is the folder that has worldlab and python.
    """
    assert all(any(old in text for _, text in blocks(page)) for old in changes)
    path = f"{programs or Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with mock.patch.dict(os.environ, PATH=path):
        yield (reader := Reader(page, cli, dict(changes)))
    assert not reader.left, f"{page} was not followed to its end"


def follow(page, cli=None, changes=(), programs=None):
    with reading(page, cli, changes, programs) as reader:
        reader.go()
    return reader


class Reader:
    def __init__(self, page, cli, changes):
        self.left, self._cli, self.changes = blocks(page), cli, changes
        self.names = {"__name__": "__main__"}
        self.printed, self.noted = [], []

    def take(self):
        """The next block's text, for a test that uses it in a way of its own."""
        _, text = self.left.pop(0)
        for old, new in self.changes.items():
            text = text.replace(old, new)
        return text

    def go(self, count=None):
        """Follow so many blocks, or all that are left."""
        for language, _ in self.left[:count]:
            text = self.take()
            if name := saved_as(text):
                Path(name).parent.mkdir(exist_ok=True)
                Path(name).write_text(text)
            elif language == "python":
                exec(text, self.names)
            elif language == "sql":
                assert ask(None, text), text
            elif language == "sh":
                for line in text.replace("\\\n", "").splitlines():
                    self._run(line)
            else:
                assert language == "console", text
                for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                    line, _, shown = step.partition("\n")
                    same_output(self._run(line), shown)

    def _run(self, line):
        words = shlex.split(os.path.expandvars(line), comments=True)
        printed = ""
        if words[0] == "export":
            os.environ.update([words[1].split("=", 1)])
        elif words == ["worldlab", "dashboard"]:
            _open_the_dashboard()
        elif self._cli and words[0] == "worldlab" and "|" not in words:
            printed = (said := self._cli(*words[1:])).out
            self.noted.append(said.err)
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, (line, done.stderr)
            printed = done.stdout
        self.printed.append(printed)
        return printed


def same_output(printed, shown):
    """If the page shows any output, it has the same words and, to within 2%, the same numbers."""

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip("─ ")]

    if not shown:
        return
    for ours, theirs in zip(lines(printed), lines(shown), strict=True):
        assert _NUMBER.sub("0", ours) == _NUMBER.sub("0", theirs), (ours, theirs)
        if not ours.startswith(("learned", "Net")):  # training differs on another processor
            found, wanted = (list(map(float, _NUMBER.findall(each))) for each in (ours, theirs))
            assert found == pytest.approx(wanted, rel=0.02), ours


def _open_the_dashboard():
    command = ["worldlab", "dashboard", f"--port={(port := free_port())}"]
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"XDG_STATE_HOME": os.path.abspath("state")}
    with subprocess.Popen(command, env=environment, **merged) as server:
        try:
            printed = next(line for line in server.stdout if str(port) in line)
            address = re.search(r"http://\S+", printed)[0]
            page = urllib.request.Request(address, None, {"Accept": "text/html"})
            with urllib.request.build_opener(urllib.request.HTTPCookieProcessor).open(
                page
            ) as answer:
                assert b"history.pushState" in answer.read()
        finally:
            server.terminate()
