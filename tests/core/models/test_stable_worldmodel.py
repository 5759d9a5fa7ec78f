"""The adapter for stable-worldmodel, on a stand-in with the interface of its version 0.1.1."""

import torch
from torch import nn

import worldlab
from worldlab.core.models.adapters import adapted


class Planner(nn.Module):
    """A frame's embedding is its mean in each channel, and an action adds itself to that."""

    __module__ = "stable_worldmodel.wm.stand_in"

    def encode(self, info):
        return {"emb": info["pixels"].mean(dim=(-2, -1))}

    def rollout(self, info, action_sequence):
        """Pixels are (row, sample, context, channel, height, width). The context comes back too."""
        seen = self.encode(info)["emb"]
        future = seen[:, :, -1:] + action_sequence[:, :, seen.shape[2] - 1 :].cumsum(dim=2)
        return {"predicted_emb": torch.cat([seen, future], dim=2)}


def test_frames_and_actions_are_normalised_and_only_the_future_comes_back():
    model = worldlab.StableWorldModel(Planner(), None, [0.2] * 3, [0.5] * 3, 1.0, 2.0)
    frames = torch.tensor([0, 255], dtype=torch.uint8).reshape(1, 2, 1, 1, 1).expand(1, 2, 4, 4, 3)
    data = {"observations": frames, "actions": torch.tensor([[[99.0], [3], [5]]])}
    torch.testing.assert_close(model.encode(data)[0, :, 0], torch.tensor([-0.4, 1.6]))
    torch.testing.assert_close(model.predict(data)[0, :, 0], torch.tensor([2.6, 4.6]))


def test_a_model_of_that_library_needs_no_wrapper():
    assert isinstance(adapted(Planner()), worldlab.StableWorldModel)
