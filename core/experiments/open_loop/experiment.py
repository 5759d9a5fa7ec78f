"""The declaration of `open-loop`."""

from functools import partial

from ...contract.experiment import Headline
from ...contract.plots import Plot
from ...harness.config import BASELINES, ROLLOUTS
from ...harness.declaring import on_episodes
from ...worlds.point_mass.baselines import KALMAN, WALLS_AND_ACTIONS
from .claims import claims
from .config import METRICS, OpenLoopConfig
from .scorer import RollingOut

_OF_MODELS = (
    *("crps", "action_sensitivity", "observation_nmse", "psnr", "ssim"),
    *("coverage_90", "spread_ratio"),
)


def _headlines(config: OpenLoopConfig) -> list[Headline]:
    horizons = sorted({1, max(config.horizon // 2, 1), config.horizon})
    floors = (f"{method}/floor" for method in config.models)
    methods = [*BASELINES[1:], KALMAN, WALLS_AND_ACTIONS, *config.models, *floors]
    at = partial(Headline, axis="horizon")
    return [
        *(at(method, "nmse", level=horizon) for horizon in horizons for method in methods),
        *(
            at(method, metric, level=config.horizon)
            for metric in (*_OF_MODELS, *config.metrics)
            for method in config.models
        ),
    ]


def _plots(config: OpenLoopConfig) -> list[Plot]:
    along = partial(Plot, kind="sweep", axis="horizon")
    return [
        along(
            "Error by horizon",
            metric="rmse",
            log=True,
            about="In each quantity's own units. No-change says that nothing moves.",
        ),
        along(
            "Error against no-change's",
            metric="nmse",
            log=True,
            about="Under 1, a method does better than saying that nothing changes. That grows "
            "worse too, so this can fall while the error rises. A floor is a model's readout on "
            "the true future, which no prediction through it can be expected to beat.",
        ),
        Plot(
            "Each episode",
            "units",
            "nmse",
            "horizon",
            config.horizon,
            log=True,
            about=f"At horizon {config.horizon}. Each episode's error is divided by no-change's "
            "over all test windows.",
        ),
        Plot(
            "Predicted and true",
            "rollouts",
            artifact=ROLLOUTS,
            about="The middle window of a test episode. Faint lines are a model's samples.",
        ),
        along(
            "Does it use its actions?",
            metric="action_sensitivity",
            log=True,
            reference=(1, "ignores them"),
        ),
        along("Error in the observations", metric="observation_nmse", reference=(1, "no change")),
        along("Peak signal-to-noise ratio", metric="psnr"),
        along("Structural similarity", metric="ssim"),
        along("CRPS", metric="crps", log=True, about="It rewards a spread that is right."),
        along("Coverage", metric="coverage_90", reference=(0.9, "calibrated")),
        along("Spread against error", metric="spread_ratio", reference=(1, "calibrated")),
        *(along(name, metric=name) for name in config.metrics),
    ]


EXPERIMENT = on_episodes(
    name="open-loop",
    question="How fast does a model's error grow as it runs on its own predictions?",
    config=OpenLoopConfig,
    scorer=RollingOut,
    metrics=METRICS,
    claims=lambda config: claims(config.models, config.horizon),
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (
        Headline(model, "nmse", axis="horizon", level=config.horizon),
        Headline(BASELINES[2], "nmse", axis="horizon", level=config.horizon),
    ),
)
