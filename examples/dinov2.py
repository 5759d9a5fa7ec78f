"""What does DINOv2 see in a robot's video? Store one with `worldlab data add FOLDER`, and then:

python dinov2.py NAME [QUANTITY ...]
"""

import sys

import worldlab

if __name__ == "__main__":
    dataset, *quantities = sys.argv[1:]
    encoder = worldlab.HuggingFaceEncoder("facebook/dinov2-small", size=(112, 154))
    results = worldlab.evaluate(
        "probe",
        encoder,
        name="dinov2",
        data=dataset,
        seeds=[0],
        config={"stride": 10, "quantities": quantities},
    )
    print(results.query("metric == 'r2' and condition == ''")[["method", "value"]])
