"""The experiment database and dashboard for labs that evaluate world models.

The names here are the public Python interface. Each is imported on first use.
"""

import gc
import importlib
import sys
from typing import TYPE_CHECKING, Any

from worldlab.runners.tracking import exits as _exits

if TYPE_CHECKING:
    from worldlab.core.basics.errors import ExperimentError as ExperimentError
    from worldlab.core.basics.errors import InputError as InputError
    from worldlab.core.contract.claims import Claim as Claim
    from worldlab.core.contract.claims import Evidence as Evidence
    from worldlab.core.contract.claims import Finding as Finding
    from worldlab.core.contract.experiment import Context as Context
    from worldlab.core.contract.experiment import Experiment as Experiment
    from worldlab.core.contract.experiment import Headline as Headline
    from worldlab.core.contract.experiment import Preset as Preset
    from worldlab.core.contract.intervals import ratio as ratio
    from worldlab.core.contract.plots import Plot as Plot
    from worldlab.core.contract.records import Artifact as Artifact
    from worldlab.core.contract.records import CurvePoint as CurvePoint
    from worldlab.core.contract.records import Metric as Metric
    from worldlab.core.contract.records import Result as Result
    from worldlab.core.contract.records import Unmeasured as Unmeasured
    from worldlab.core.episodes.arrays import Episodes as Episodes
    from worldlab.core.harness.asking.forecaster import Forecaster as Forecaster
    from worldlab.core.harness.config import RolloutConfig as RolloutConfig
    from worldlab.core.harness.declaring import on_episodes as on_episodes
    from worldlab.core.harness.scorer import Scorer as Scorer
    from worldlab.core.models.adapters import HuggingFaceEncoder as HuggingFaceEncoder
    from worldlab.core.models.adapters import StableWorldModel as StableWorldModel
    from worldlab.core.models.protocols import Compiler as Compiler
    from worldlab.core.models.protocols import Encoder as Encoder
    from worldlab.core.models.protocols import Executor as Executor
    from worldlab.core.models.protocols import Predictor as Predictor
    from worldlab.core.models.protocols import Trainable as Trainable
    from worldlab.core.models.protocols import WorldModel as WorldModel
    from worldlab.core.numerics.arrays import Bundle as Bundle
    from worldlab.core.settings.config import Config as Config
    from worldlab.core.worlds.traits import Traits as Traits
    from worldlab.runners.adapters.lightning import LightningLogger as LightningLogger
    from worldlab.runners.api.check import check_model as check_model
    from worldlab.runners.api.data import add_data as add_data
    from worldlab.runners.api.evaluate import evaluate as evaluate
    from worldlab.runners.api.lab import open as open
    from worldlab.runners.tracking.media.kinds import Audio as Audio
    from worldlab.runners.tracking.media.kinds import Histogram as Histogram
    from worldlab.runners.tracking.media.kinds import Image as Image
    from worldlab.runners.tracking.media.kinds import Video as Video
    from worldlab.runners.tracking.run import Run as Run
    from worldlab.runners.tracking.start import track as track

__version__ = "0.1.0"

# Now, since `sys.exit(main())` looks up sys.exit before `main` can begin a run.
_exits.notice()

_HOMES = {
    "core.numerics.arrays": ["Bundle"],
    "core.contract.claims": ["Claim", "Evidence", "Finding"],
    "core.settings.config": ["Config"],
    "core.basics.errors": ["ExperimentError", "InputError"],
    "core.contract.experiment": ["Context", "Experiment", "Headline", "Preset"],
    "core.models.protocols": [
        "Compiler",
        "Encoder",
        "Executor",
        "Predictor",
        "Trainable",
        "WorldModel",
    ],
    "core.contract.records": ["Artifact", "CurvePoint", "Metric", "Result", "Unmeasured"],
    "core.contract.plots": ["Plot"],
    "core.episodes.arrays": ["Episodes"],
    "core.models.adapters": ["HuggingFaceEncoder", "StableWorldModel"],
    "core.contract.intervals": ["ratio"],
    "core.harness.config": ["RolloutConfig"],
    "core.harness.scorer": ["Scorer"],
    "core.harness.declaring": ["on_episodes"],
    "core.harness.asking.forecaster": ["Forecaster"],
    "core.worlds.traits": ["Traits"],
    "runners.api.check": ["check_model"],
    "runners.adapters.lightning": ["LightningLogger"],
    "runners.api.data": ["add_data"],
    "runners.api.evaluate": ["evaluate"],
    "runners.api.lab": ["open"],
    "runners.tracking.media.kinds": ["Audio", "Histogram", "Image", "Video"],
    "runners.tracking.run": ["Run"],
    "runners.tracking.start": ["track"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_imported(f"worldlab.{home}"), name)
    raise AttributeError(f"module 'worldlab' has no attribute {name!r}")


def _imported(module: str) -> Any:
    """An import makes little garbage, and looking for it takes a tenth of the time."""
    if module in sys.modules or not gc.isenabled():
        return importlib.import_module(module)
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.enable()


def __dir__() -> list[str]:
    # Not the one that needs Lightning, since help() and editors fetch every name that is listed.
    return sorted({name for names in _HOMES.values() for name in names} - {"LightningLogger"})
