"""The dashboard's pages, drawn in this process by Streamlit's AppTest with no browser."""

import io
import json
import re
import sys
import zipfile
from unittest import mock
from urllib.parse import parse_qs, urlencode

import pyarrow as pa
import streamlit as st
from streamlit import config
from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from worldlab.dashboard import visit
from worldlab.dashboard.server.policy import Policy

SCRIPT = "from worldlab.dashboard.app import show; show()"

# After each page, Streamlit would search all that earlier tests have imported for garbage.
config.set_option("runner.postScriptGC", False)


class Page:
    """One address, drawn on the database that WORLDLAB_DB names. `app` has its widgets."""

    def __init__(self, address, writes=True, login=None):
        path, _, query = address.partition("?")
        self.app = AppTest.from_string(SCRIPT, default_timeout=60)
        self.app.query_params.update(parse_qs(query))
        # We have no components, and each AppTest would search every installed package for some.
        self.app._bidi_component_manager = BidiComponentManager()
        # switch_page takes only pages that are files. Streamlit knows the others by this hash.
        self.app._page_hash = calc_hash(path) if path else ""
        self.path, self._policy, self._downloads = path, Policy(writes, login), {}
        self.redraw()

    def redraw(self):
        """Run the page again, as after a widget has been changed."""
        button = st.download_button

        def noting(label, data, file_name, **options):
            self._downloads[file_name] = data
            return button(label, data, file_name, **options)

        with (
            mock.patch.dict("os.environ", self._policy.to_environment()),
            mock.patch.object(st, "download_button", noting),
        ):
            main = sys.modules["__main__"]  # which Streamlit replaces with its script
            try:
                self.app.run()
            finally:
                sys.modules["__main__"] = main
        assert not self.app.exception, [(e.message, e.stack_trace) for e in self.app.exception]
        return self

    @property
    def address(self):
        """The link that a visitor would copy now."""
        shown = {key: each for key, each in self.app.query_params.items() if key != visit.NUMBER}
        return f"{self.path}?{urlencode(shown, doseq=True)}"

    def follow(self, address):
        """Go to another address, as by a link or Back."""
        number = self.app.session_state["visit"].number + 1
        self.path, _, query = address.partition("?")
        self.app._page_hash = calc_hash(self.path)
        self.app.query_params = parse_qs(f"{query}&{visit.NUMBER}={number}")
        return self.redraw()

    def widget(self, kind, label):
        (found,) = (each for each in getattr(self.app, kind) if each.label == label)
        return found

    def _within(self, key):
        blocks = (each for each in self.app if hasattr(each, "key") and hasattr(each, "children"))
        return self.app.main if key is None else next(b for b in blocks if b.key == key)

    def text(self, key=None):
        """The words and tables of the page, or of the container with that key, as they read."""
        found = []
        for each in self._within(key):
            if each.type in ("dataframe", "table"):
                found += map(str, each.value.to_numpy().ravel())
            elif each.type in ("imgs", "image"):
                found += [image.caption for image in each.proto.imgs]
            elif isinstance(value := getattr(each, "value", None), str):
                found.append(value)
        return re.sub(r"\\(\W|_)", r"\1", "\n".join(found))

    def table(self, key):
        return self._within(key).dataframe[0].value

    def charts(self, title=None):
        """The keys of the declared plots' charts, or of those under one heading."""
        found, heading = [], None
        for each in self.app.main:
            if each.type == "subheader":
                heading = re.sub(r"\\(\W|_)", r"\1", each.value)
            elif hasattr(each, "children") and (each.key or "").startswith("plot-"):
                found += [each.key] if title in (None, heading) else []
        return found

    def chart(self, key):
        """A chart's Vega-Lite source, and its layers' data with the longest first."""
        (chart,) = self._within(key).get("vega_lite_chart")
        sets = [each.data for each in chart.proto.datasets] or [chart.proto.data]
        frames = [pa.ipc.open_stream(each.data).read_pandas() for each in sets]
        return json.loads(chart.proto.spec), sorted(frames, key=len, reverse=True)

    def marks(self, key):
        return self.chart(key)[1][0]

    def command(self, key):
        """The shell command that a table or a chart gives, and its entry for a paper file."""
        return [each.value for each in self._within(f"command-{key}").code]

    def choose(self, label, text):
        """Choose the first option of a select box that has this text in it."""
        box = self.widget("selectbox", label)
        box.set_value(next(each for each in box.options if text in each))
        return self.redraw()

    def chosen(self, label):
        return self.widget("selectbox", label).value

    def click(self, label):
        self.widget("button", label).click()
        return self.redraw()

    def exported(self, chart):
        return zipfile.ZipFile(io.BytesIO(self.download(f"{chart}.zip")))

    def download(self, file_name):
        return self._downloads[file_name]()
