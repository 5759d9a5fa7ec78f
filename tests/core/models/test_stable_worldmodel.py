"""stable-worldmodel needs torchvision, so these models have its interface, and true dynamics."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.core.models.record_pixels import FILE, PICTURE
from tests.support import oscillator
from tests.support.data import along, perform_on
from tests.support.oscillator import A, B
from worldlab import InputError, StableWorldModel
from worldlab.core.basics.errors import ExperimentError
from worldlab.core.models.adapters.stable_worldmodel import IMAGENET

UNSCALED = {"action_mean": [0.0], "action_std": [1.0]}
PROPRIO = {"statistics": {"proprio": ([1.0], [2.0])}}


def coloured(states):
    """Frames of one colour, whose red is x and whose green is v."""
    colours = np.dstack([128 + 20 * states, 0 * states[..., :1]]).round().astype(np.uint8)
    return np.tile(colours[:, :, None, None], (1, 1, 8, 8, 1))


def state_in(pixels):
    assert pixels.shape[-2:] == (12, 12)
    mean, std = map(torch.tensor, IMAGENET)
    return ((pixels.mean(dim=(-2, -1)) * std + mean)[..., :2] * 255 - 128) / 20


def rolled(states, info, actions, takes_history):
    """The context's states and those that follow, as (row, sample, step, 2)."""
    if takes_history:
        assert info["action_history"].shape[2] == states.shape[2] - 1
    else:
        actions = actions[:, :, states.shape[2] - 1 :]
    states = list(states.unbind(2))
    for side_by_side in actions.unbind(2):
        state = states[-1]
        for action in side_by_side.split(1, dim=-1):
            state = state @ torch.tensor(A.T).float() + action * torch.tensor(B).float()
        states.append(state)
    return torch.stack(states, dim=2)


class LeWM(torch.nn.Module):
    __module__ = "stable_worldmodel.wm"

    def __init__(self, takes_history=False, width=1):
        super().__init__()
        self.takes_history, self.encoder = takes_history, torch.nn.Linear(1, 1)
        self.encoder.config = SimpleNamespace(image_size=12)
        self.action_encoder = SimpleNamespace(input_dim=width)

    def encode(self, info):
        return info | {"emb": state_in(info["pixels"])}

    def rollout(self, info, actions):
        states = rolled(state_in(info["pixels"]), info, actions, self.takes_history)
        return info | {"predicted_emb": states}


class DinoWM(torch.nn.Module):
    """Its four patches hold x, and it knows v only from `proprio`, scaled as PROPRIO says."""

    def __init__(self, takes_history=False):
        super().__init__()
        self.takes_history, self.backbone = takes_history, torch.nn.Identity()
        self.backbone.config = SimpleNamespace(image_size=518, patch_size=6)
        self.predictor = SimpleNamespace(num_patches=4)
        self.extra_encoders = {"proprio": None, "action": SimpleNamespace(in_chans=1)}

    def encode(self, info, emb_keys=("proprio", "action")):
        parts = [state_in(info["pixels"])[..., :1], *(2 * info[key] + 1 for key in emb_keys)]
        return info | {"emb": torch.cat(parts, dim=-1).unsqueeze(-2).repeat_interleave(4, dim=-2)}

    def rollout(self, info, actions):
        if not (hasattr(self, "_init_cached_info") and info["id"]):
            self._init_cached_info = self.encode(info, ["proprio"])
        context = self._init_cached_info["emb"][..., 0, :]
        x, v = rolled(context, info, actions, self.takes_history).split(1, dim=-1)
        patches = x.unsqueeze(-2).repeat_interleave(4, dim=-2)
        return info | {"predicted_pixels_emb": patches, "predicted_proprio_emb": v}


def with_proprio(states):
    return {"front": coloured(states), "proprio": states[..., 1:]}


@pytest.mark.slow
@pytest.mark.parametrize(("context", "takes_history"), [(1, True), (3, False), (3, True)])
def test_a_rollout_lines_up_with_the_steps_that_it_predicts(context, takes_history):
    model = StableWorldModel(LeWM(takes_history), **UNSCALED)
    outcome = perform_on(
        oscillator.episodes(coloured, steps=24), "open-loop", model, context=context
    )
    assert along(outcome, "mine", "nmse").max() < 0.01  # colours are rounded
    assert along(outcome, "mine", "action_sensitivity").min() > 20


@pytest.mark.slow
@pytest.mark.parametrize("takes_history", [False, True])
def test_dino_wm_gets_its_further_inputs_and_a_fresh_context_each_time(takes_history):
    model = StableWorldModel(
        DinoWM(takes_history), **UNSCALED, **PROPRIO, sensors={"pixels": "front"}
    )
    outcome = perform_on(oscillator.episodes(with_proprio, steps=24), "open-loop", model)
    assert along(outcome, "mine", "nmse").max() < 0.01


@pytest.mark.slow
def test_a_model_that_stacks_actions_is_scored_only_at_its_own_frame_skip():
    episodes, model = oscillator.episodes(coloured), StableWorldModel(LeWM(width=3), **UNSCALED)
    with pytest.raises(ExperimentError, match="set frame_skip=3"):
        perform_on(episodes, "open-loop", model)
    outcome = perform_on(episodes, "open-loop", model, frame_skip=3, horizon=4)
    assert along(outcome, "mine", "nmse").max() < 0.01


def test_frames_are_prepared_as_in_its_training():
    found = StableWorldModel(LeWM(), size=8, **UNSCALED).pixels(torch.tensor(PICTURE[None]))
    wanted = torch.tensor(json.loads(FILE.read_text())["stable-worldmodel"])
    assert torch.allclose(found[0], wanted, atol=1e-4)


def test_each_recorded_action_of_a_step_is_scaled_by_the_same_statistics():
    network = LeWM(width=4)
    network.rollout = lambda info, actions: {"predicted_emb": actions.repeat(1, 1, 2, 1)}
    model = StableWorldModel(network, action_mean=np.array([[1, 10]]), action_std=[2.0, 5.0])
    data = {"observations": torch.tensor(coloured(np.zeros((1, 1, 2))))}
    actions = torch.tensor([[[3.0, 20.0, 7.0, 30.0]]])
    assert model.frame_skip == 2
    assert model.predict(data | {"actions": actions}).tolist() == [[[1, 2, 3, 4]]]


def test_the_librarys_checkpoints_fit_the_adapter():
    trained = LeWM()
    model = StableWorldModel(LeWM(), **UNSCALED)
    model.load_state_dict(trained.state_dict())
    assert list(model.state_dict()) == list(trained.state_dict())
    assert model.network.encoder.weight == trained.encoder.weight


def test_what_it_was_not_trained_on_is_refused():
    def checked(model, observe=coloured):
        perform_on(oscillator.episodes(observe), "open-loop", model)

    sizeless, far, policy = LeWM(), LeWM(), LeWM()
    sizeless.encoder.config, far.num_pred, policy.get_action = None, 2, print
    for reason, attempt in {
        "does not keep their statistics": lambda: checked(LeWM()),
        "of 5 numbers, but got 1. Set frame_skip": lambda: checked(
            StableWorldModel(LeWM(width=5), action_mean=0, action_std=1)
        ),
        "no frame_skip makes": lambda: StableWorldModel(
            LeWM(width=5), action_mean=[0, 0], action_std=1
        ),
        "takes one camera": lambda: checked(StableWorldModel(LeWM(), **UNSCALED), with_proprio),
        "DinoWM reads proprio": lambda: StableWorldModel(DinoWM(), **UNSCALED),
        "Cannot tell the size": lambda: StableWorldModel(sizeless, **UNSCALED),
        "2 steps ahead": lambda: StableWorldModel(far, **UNSCALED),
        "is a policy": lambda: StableWorldModel(policy, **UNSCALED),
    }.items():
        with pytest.raises(InputError, match=reason):
            attempt()
