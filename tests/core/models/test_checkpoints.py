"""A checkpoint's hash is part of its runs' identity, so its stored form must never change."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from worldlab import Bundle
from worldlab.core.basics.hashing import digest
from worldlab.core.models.checkpoints import Checkpoint


def test_tied_and_sliced_tensors_are_stored_as_if_each_were_its_own():
    whole = torch.arange(12.0).reshape(3, 4)
    weights = {"a": whole, "tied": whole, "row": whole[1], "turned": whole.T, "n": torch.tensor(3)}
    torch.save({"state_dict": weights}, "w.pt")
    stored = safetensors.torch.save({k: t.contiguous().clone() for k, t in weights.items()})
    checkpoint = Checkpoint(Path("w.pt"))
    assert (checkpoint.file.read_bytes(), checkpoint.sha256) == (stored, digest(stored))
    file = checkpoint.file
    del checkpoint
    assert not file.parent.exists()


def test_arrays_are_stored_as_a_bundle():
    arrays = {"w": np.asfortranarray(np.arange(6.0).reshape(2, 3)), "n": np.array(2, ">i4")}
    np.savez("w.npz", **arrays)
    assert Checkpoint(Path("w.npz")).sha256 == digest(Bundle(arrays).to_bytes())
