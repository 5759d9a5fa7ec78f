"""Write `pixels.json`: what preprocessing that needs torchvision makes of one picture.

Run it in an environment of its own. The file was made with torchvision 0.29.1, transformers
5.27.1 and stable-pretraining 0.1.8, whose transforms stable-worldmodel trains with.
"""

import json
from pathlib import Path

import numpy as np
import torch

FILE = Path(__file__).with_name("pixels.json")
PICTURE = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)


def rounded(pixels):
    return pixels.double().reshape(pixels.shape[-3:]).round(decimals=4).tolist()


if __name__ == "__main__":
    import transformers
    from stable_pretraining.data import dataset_stats, transforms

    square = {"height": 8, "width": 8}
    whole = {"size": square, "do_center_crop": False}
    processors = {
        "DINOv3ViT": transformers.DINOv3ViTImageProcessor(size=square),
        "VJEPA2": transformers.VJEPA2VideoProcessor(crop_size=square),
        "VideoMAE": transformers.VideoMAEVideoProcessor(
            size={"shortest_edge": 9}, crop_size=square
        ),
    }
    training = transforms.Compose(
        transforms.ToImage(**dataset_stats.ImageNet), transforms.Resize(8)
    )
    picture = torch.tensor(PICTURE).permute(2, 0, 1)
    recorded = {"stable-worldmodel": rounded(training({"image": picture})["image"])}
    for family, processor in processors.items():
        recorded[family] = {"settings": json.loads(processor.to_json_string())}
        for form, options in {"own": {}, "whole": whole}.items():
            (pixels,) = processor([PICTURE], return_tensors="pt", **options).values()
            recorded[family][form] = rounded(pixels)
    FILE.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
