import io
import tarfile
from pathlib import Path

import pytest

from worldlab import InputError
from worldlab.core.basics import archives


def test_a_link_may_lead_out_of_the_folder_but_nothing_is_written_through_it():
    (outside := Path("dataset").absolute()).mkdir()
    archives.pack(packed := io.BytesIO(), {}, {"data": str(outside)})
    packed.seek(0)
    with tarfile.open(fileobj=packed, mode="a") as archive:
        archive.addfile(tarfile.TarInfo("data/planted"))
    packed.seek(0)
    with pytest.raises(InputError, match="would lead out"):
        archives.unpack(packed, Path("copy"))
    assert Path("copy/data").readlink() == outside and not list(outside.iterdir())
