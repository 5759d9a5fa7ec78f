"""Other libraries' models, which need no wrapper from the user."""

import numpy as np
import pytest
import torch

import worldlab
from tests.support import oscillator
from tests.support.data import along, perform_on, values
from tests.support.oscillator import A, B
from worldlab.core.models.adapters import IMAGENET


def coloured(states):
    """Frames of one colour, whose red is x and whose green is v."""
    colours = np.dstack([128 + 20 * states, 0 * states[..., :1]]).round().astype(np.uint8)
    return np.tile(colours[:, :, None, None], (1, 1, 8, 8, 1))


class Planner(torch.nn.Module):
    """Has stable-worldmodel's `encode` and `rollout`, with their shapes, and the true dynamics."""

    __module__ = "stable_worldmodel.wm"

    def encode(self, info):
        mean, std = map(torch.tensor, IMAGENET)
        colours = (info["pixels"].mean(dim=(3, 4)) * std + mean) * 255
        return info | {"emb": (colours[..., :2] - 128) / 20}

    def rollout(self, info, actions):
        rows, samples, context = info["pixels"].shape[:3]
        assert actions.shape[:2] == (rows, samples) and actions.ndim == 4
        states = list(self.encode({"pixels": info["pixels"][:, 0]})["emb"].unbind(1))
        for action in actions[:, 0, context - 1 :].unbind(1):
            states.append(states[-1] @ torch.tensor(A.T).float() + action * torch.tensor(B).float())
        return info | {"predicted_emb": torch.stack(states, dim=1)[:, None]}


def test_actions_are_normalised_as_they_were_in_stable_worldmodels_training():
    model = worldlab.StableWorldModel(Planner(), action_mean=1.0, action_std=2.0)
    at_rest = torch.tensor(coloured(np.zeros((1, 1, 2))))
    predicted = model.predict({"observations": at_rest, "actions": torch.tensor([[[5.0]]])})
    assert predicted.flatten().tolist() == pytest.approx(2 * B, abs=1e-5)


@pytest.mark.parametrize("context", [1, 3])
def test_stable_worldmodels_rollout_lines_up_with_the_steps_that_it_predicts(context):
    outcome = perform_on(oscillator.episodes(coloured), "open-loop", Planner(), context=context)
    assert along(outcome, "mine", "nmse").max() < 0.01  # colours are rounded
    assert along(outcome, "mine", "action_sensitivity").min() > 20


@pytest.mark.slow
@pytest.mark.parametrize("family", ["ViT", "ResNet"])
def test_a_hugging_face_model_is_probed_as_it_is(family):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {
        "ViT": {
            "hidden_size": 24,
            "num_hidden_layers": 1,
            "intermediate_size": 8,
            "image_size": 32,
        },
        "ResNet": {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
    }
    config = getattr(transformers, f"{family}Config")(**sizes[family])
    model = getattr(transformers, f"{family}ForImageClassification")(config)
    found = values(perform_on(oscillator.episodes(coloured), "probe", model))
    assert found["mine/linear", "r2", ""] > 0.8
    assert found["mine/linear", "probe_dimension", "x"] == {"ViT": 24, "ResNet": 16}[family]


@pytest.mark.slow
def test_frames_are_normalised_as_the_models_own_processor_does(dinov2):
    transformers = pytest.importorskip("transformers")
    frames = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype=np.uint8)
    processor = transformers.BitImageProcessorPil.from_pretrained(dinov2)
    wanted = processor(list(frames), do_resize=False, return_tensors="pt")["pixel_values"]
    found = worldlab.HuggingFaceEncoder(dinov2).pixels(torch.tensor(frames))
    assert torch.allclose(found, wanted, atol=1e-5)
    told = worldlab.HuggingFaceEncoder(dinov2, mean=processor.image_mean, std=processor.image_std)
    assert torch.allclose(told.pixels(torch.tensor(frames)), wanted, atol=1e-5)
