"""Models of transformers get what their own processors give, and see the whole frame."""

import json

import numpy as np
import pytest
import torch

import worldlab
from tests.core.models.record_pixels import FILE, PICTURE
from tests.core.models.test_stable_worldmodel import coloured
from tests.support import oscillator
from tests.support.data import perform_on, values
from worldlab import HuggingFaceEncoder, InputError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("transformers")]

FRAMES = torch.tensor(np.stack([PICTURE, 255 - PICTURE]))
SQUARE = {"height": 8, "width": 8}
HALVES = {"mean": [0.5] * 3, "std": [0.5] * 3}
LAYERS = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"intermediate_size": 8, "image_size": 8, "patch_size": 4}
STAGES = {"hidden_sizes": [16], "depths": [1]}
CONFIGS = {
    "ViT": VIT,
    "ViTMAE": VIT,
    "DINOv3ViT": VIT,
    "ResNet": STAGES | {"embedding_size": 8},
    "VideoMAE": VIT | {"num_frames": 4},
    "Timesformer": VIT | {"num_frames": 4},
    "Vivit": VIT | {"num_frames": 4, "tubelet_size": [2, 4, 4]},
    "VJEPA2": LAYERS
    | {"crop_size": 8, "patch_size": 4, "frames_per_clip": 4, "pred_num_hidden_layers": 1}
    | {"pred_hidden_size": 24, "pred_num_attention_heads": 2},
    "Hiera": {"embed_dim": 8, "depths": [1] * 4, "image_size": [64, 64]},
    "Bert": LAYERS | {"vocab_size": 8},
}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def tiny(transformers):
    def build(family, head="Model", **changes):
        torch.manual_seed(0)
        config = getattr(transformers, f"{family}Config")(**CONFIGS[family] | changes)
        return getattr(transformers, family + head)(config).eval()

    return build


def saved(model, folder, settings, file="preprocessor_config.json"):
    """The model as if it had been loaded from a folder that has its processor's settings."""
    model.config.save_pretrained(folder)
    (folder / file).write_text(json.dumps(settings))
    model.name_or_path = str(folder)
    return model


@pytest.mark.parametrize(
    ("family", "settings", "crops"),
    [
        ("Bit", {"size": SQUARE, "crop_size": 4, "do_center_crop": False}, False),
        ("Bit", {"size": {"shortest_edge": 8}, "do_center_crop": False}, False),
        (
            "EfficientNet",
            {"size": SQUARE, "rescale_factor": 1 / 127.5, "rescale_offset": True},
            False,
        ),
        ("Bit", {"size": {"shortest_edge": 10}, "crop_size": SQUARE}, True),
        ("MobileViT", {"size": {"shortest_edge": 10}, "crop_size": SQUARE}, True),
        ("ConvNext", {"size": {"shortest_edge": 8}}, True),
    ],
)
def test_pixels_are_those_of_the_models_own_processor(
    transformers, tiny, tmp_path, family, settings, crops
):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    model = saved(tiny("ViT"), tmp_path, json.loads(processor.to_json_string()))
    wanted = processor(list(FRAMES.numpy()), return_tensors="pt").pixel_values
    assert torch.equal(HuggingFaceEncoder(model, crop=crops).pixels(FRAMES), wanted)
    if crops:
        whole = transformers.ViTImageProcessorPil(size=SQUARE, resample=processor.resample)
        small = whole(list(FRAMES.numpy()), do_rescale=False, do_normalize=False).pixel_values
        wanted = processor(small, do_resize=False, return_tensors="pt").pixel_values
        assert torch.equal(HuggingFaceEncoder(model).pixels(FRAMES), wanted)


@pytest.mark.parametrize("form", ["own", "whole"])
@pytest.mark.parametrize("family", ["DINOv3ViT", "VJEPA2", "VideoMAE"])
def test_processors_that_need_torchvision_are_matched_without_it(tiny, tmp_path, family, form):
    recorded = json.loads(FILE.read_text())[family]
    file = f"{'video_' * (family != 'DINOv3ViT')}preprocessor_config.json"
    model = saved(tiny(family), tmp_path, recorded["settings"], file)
    found = HuggingFaceEncoder(model, crop=form == "own").pixels(FRAMES[:1])
    grey_level = 1 / 255 / min(recorded["settings"]["image_std"])
    assert (found - torch.tensor(recorded[form])).abs().max() < 1.01 * grey_level


def test_a_mean_and_std_replace_the_processor_but_keep_its_size(tiny, tmp_path):
    settings = {"image_processor_type": "MobileViTImageProcessor", "crop_size": 12}
    encoder = HuggingFaceEncoder(saved(tiny("ViT"), tmp_path, settings), **HALVES)
    red = torch.tensor([255, 0, 0, 9], dtype=torch.uint8).expand(1, 5, 7, 4)
    assert encoder.pixels(red).shape == (1, 3, 12, 12)
    assert encoder.pixels(red)[0, :, 0, 0].tolist() == [1, -1, -1]
    assert encoder.pixels(red[..., :1])[0, :, 0, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("ViT", "ForImageClassification"),
        ("ResNet", "ForImageClassification"),
        ("DINOv3ViT", "Model"),
        ("VJEPA2", "Model"),
    ],
)
def test_a_model_is_probed_as_it_is(tiny, tmp_path, family, head):
    settings = {"image_processor_type": "ViTImageProcessor", "size": SQUARE}
    model = saved(tiny(family, head), tmp_path, settings)
    found = values(perform_on(oscillator.episodes(coloured, steps=15), "probe", model))
    assert found["mine/linear", "r2", ""] > 0.8
    assert found["mine/linear", "probe_dimension", "x"] == (16 if family == "ResNet" else 24)


def test_a_masked_autoencoder_gives_every_patch_in_order_and_is_left_as_it_was(tiny):
    model = tiny("ViTMAE", num_hidden_layers=0)
    encoder = HuggingFaceEncoder(model, size=(8, 12), **HALVES)
    dark = torch.zeros((1, 8, 12, 3), dtype=torch.uint8)
    for patch, (top, left) in enumerate(np.ndindex(2, 3)):
        lit = dark.clone()
        lit[:, 4 * top : 4 * top + 4, 4 * left : 4 * left + 4] = 255
        changed = encoder(lit).last_hidden_state != encoder(dark).last_hidden_state
        assert changed.any(-1)[0].tolist() == [token == patch + 1 for token in range(7)]
    assert model.config.mask_ratio == 0.75


def test_hiera_is_not_masked_either(transformers):
    model = transformers.HieraModel(transformers.HieraConfig(**CONFIGS["Hiera"]), is_mae=True)
    assert HuggingFaceEncoder(model, **HALVES)(FRAMES).last_hidden_state.shape[1] == 2 * 2


@pytest.mark.parametrize("family", ["VideoMAE", "VJEPA2", "Timesformer", "Vivit"])
def test_a_video_model_gives_the_tokens_of_a_clips_last_frame(tiny, family):
    encoder = HuggingFaceEncoder(tiny(family, num_hidden_layers=0), **HALVES)
    clips = torch.zeros((17, encoder.clip_frames, 8, 8, 3), dtype=torch.uint8)
    clips[1, :2] = clips[16, -1] = 255  # with no layers, a token depends only on its own pixels
    dark, early, *_, late = encoder(clips).last_hidden_state
    class_token = [False] * (family in ("Timesformer", "Vivit"))
    assert ((late - dark).abs().amax(-1) > 1e-4).tolist() == [*class_token, True, True, True, True]
    assert torch.allclose(early, dark, atol=1e-5)


def test_what_cannot_be_given_its_own_input_is_refused(transformers, tiny):
    patches, clip = transformers.Siglip2ImageProcessorPil(), FRAMES.repeat(1, 2, 1, 1, 1)
    for reason, attempt in {
        "Cannot find the processor of ViTModel": lambda: HuggingFaceEncoder(tiny("ViT")),
        "both mean and std": lambda: HuggingFaceEncoder(tiny("ViT"), mean=[0.5] * 3),
        "BertModel does not begin with": lambda: HuggingFaceEncoder(tiny("Bert"), **HALVES),
        "tiles or patches": lambda: HuggingFaceEncoder(tiny("ViT"), processor=patches)(FRAMES),
        r"takes clips \(batch, 4": lambda: HuggingFaceEncoder(tiny("VideoMAE"), **HALVES)(FRAMES),
        "of 4 frames, and not 2": lambda: HuggingFaceEncoder(tiny("VideoMAE"), clip_frames=2),
        "tubelet's 2 frames": lambda: HuggingFaceEncoder(tiny("VJEPA2"), clip_frames=3),
        "its own size, 8": lambda: HuggingFaceEncoder(tiny("VJEPA2"), 12, **HALVES)(clip),
        "layout 'hwc'": lambda: HuggingFaceEncoder(tiny("ViT"), **HALVES)(FRAMES / 255),
    }.items():
        with pytest.raises(InputError, match=reason):
            attempt()


def test_a_processor_that_cannot_be_imported_is_refused_with_the_reason(tiny, tmp_path):
    settings = {"video_processor_type": "VivitVideoProcessor"}
    model = saved(tiny("Vivit"), tmp_path, settings, "video_preprocessor_config.json")
    if not pytest.importorskip("transformers").is_torchvision_available():
        with pytest.raises(InputError, match=r"(?i)Cannot load the processor.*torchvision"):
            HuggingFaceEncoder(model)


def test_a_model_on_the_hub_comes_with_its_processor(transformers, dinov2):
    processor = transformers.BitImageProcessorPil.from_pretrained(dinov2)
    whole = {"size": dict(processor.crop_size), "do_center_crop": False, "return_tensors": "pt"}
    wanted = processor(list(FRAMES.numpy()), **whole).pixel_values
    assert torch.equal(worldlab.HuggingFaceEncoder(dinov2).pixels(FRAMES), wanted)
