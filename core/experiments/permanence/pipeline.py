"""One run of `permanence`."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...basics.errors import ExperimentError
from ...contract.budget import Inputs
from ...contract.experiment import Context
from ...contract.records import Artifact, Record, Result
from ...harness.means import LEARNED, mean_of, within_90
from ...models.under_test import ModelUnderTest, own_model
from ...numerics.arrays import Array, Bundle
from ...worlds.point_mass.baselines import ConstantVelocity, Kalman, LastSeen, TrueState
from ...worlds.point_mass.physics import INPUTS, split
from ..world_model.pipeline import learned
from .experiment import BASELINES, PATHS, PermanenceConfig
from .gaps import Gaps, Scenes
from .measures import ablation, hidden_frames, through_gaps

_SOURCE = "test trajectories"
_FRAMES = hidden_frames(_SOURCE)
_UNDRIVEN = "undriven test trajectories with a usable gap at this half-width"


def run(config: PermanenceConfig, context: Context) -> Iterator[Record]:
    """Put the user's model, the baselines and the learned model through every test."""
    course = Course(config, context)
    if config.model:
        own = own_model(config.model, context, ["track", "identify"], [*BASELINES, LEARNED])
        yield from course.take(own)
        yield from own.weights()
    if context.rehearsing:
        return
    noise = config.world.noise
    baselines = (
        LastSeen(),
        ConstantVelocity(),
        Kalman(noise, walls=False),
        Kalman(noise, walls=True),
        TrueState(),
    )
    for name, model in zip(BASELINES, baselines, strict=True):
        yield from course.take(
            ModelUnderTest(name, model, context, train=isinstance(model, Kalman))
        )
    for subject in learned(context):
        yield from course.take(subject)
    yield Artifact(PATHS, Bundle(course.paths).to_bytes())


class Course:
    """The tests, each a split of the channels, and the same for every predictor."""

    def __init__(self, config: PermanenceConfig, context: Context) -> None:
        world = config.world
        splits = split(world.sample(config.trajectories, context.rng("trajectories")))
        test, self._units = splits["test"], len(splits["train"]["visible"])
        self._gaps = Gaps.find(test)
        if not len(self._gaps.start):
            raise ExperimentError(
                "No test trajectory has a usable gap; raise trajectories or world.half_width."
            )
        self._contexts = {frames: self._gaps.truncated(frames) for frames in (0, *config.contexts)}
        undriven = world.sample(len(test["visible"]), context.rng("undriven"), driven=False)
        self._widths = {}
        for width in config.half_widths:
            # One stream for every width, so that the noise is the same too.
            seen = world.model_copy(update={"half_width": width}).observe(
                undriven["true_state"], context.rng("sweep")
            )
            self._widths[width] = Gaps.find(undriven | seen, first_only=True)
        self._scenes = Scenes.stage(world, config.scenes, config.objects, context.rng("scenes"))

        splits |= {"test": self._gaps.channels, "test scenes": self._scenes.channels}
        splits |= {
            f"test context {frames}": gaps.channels for frames, gaps in self._contexts.items()
        }
        splits |= {f"test width {width}": gaps.channels for width, gaps in self._widths.items()}
        context.channels.add_splits(splits, privileged=["true_state"])
        self.paths = {"true": test["true_state"][..., :2], "visible": test["visible"]}

    def take(self, subject: ModelUnderTest) -> Iterator[Result]:
        """Every measure that the predictor's methods allow."""
        matching = ["detections", "detected_at"] if subject.offers("identify") else []
        data = subject.grant([*INPUTS, *matching])
        subject.fit(data["train"], data["dev"], self._units)
        if subject.offers("track"):
            yield from self._through_gaps(subject, data)
            yield from self._by_width(subject, data)
        if len(self._scenes.answer):
            switched = self._switches(subject, data["test scenes"])
            yield from mean_of(
                switched,
                np.arange(len(switched)),
                method=subject.name,
                metric="switch_rate",
                population="scenes",
            )
        if (resets := getattr(subject.model, "trained_with_resets", None)) is not None:
            yield Result(
                method=subject.name,
                metric="trained_with_resets",
                value=bool(resets),
                n=1,
                population="the model",
            )

    def _through_gaps(
        self, subject: ModelUnderTest, data: Mapping[str, Inputs]
    ) -> Iterator[Result]:
        gaps, measure = self._gaps, partial(mean_of, method=subject.name)
        predicted, std = _track(subject, data["test"], gaps.channels)
        distance, (row, step) = gaps.distance(predicted), gaps.hidden()
        units, horizon = gaps.trajectory[row], step - gaps.start[row] + 1
        yield from through_gaps(gaps, distance, _SOURCE, method=subject.name)
        bends = np.linalg.norm(np.diff(predicted, 2, axis=1), axis=-1)[row, step - 2]
        yield from measure(
            bends[horizon >= 3],
            metric="step_incoherence",
            population=f"{_FRAMES}, from the third on",
        )
        if std is not None:
            z = ((gaps.channels["true_state"][..., :2] - predicted) / std)[row, step]
            surprise = (z**2 / 2 + np.log(std[row, step] * np.sqrt(2 * np.pi))).sum(axis=1)
            covered = within_90(z).mean(axis=1)
            yield from measure(surprise, units, metric="nll", population=_FRAMES)
            yield from measure(covered, metric="coverage_90", population=_FRAMES)

        for frames, cut in self._contexts.items():
            without = _track(subject, data[f"test context {frames}"], cut.channels)[0]
            shorter = cut.distance(without)[cut.hidden()]
            yield from ablation(frames, shorter, distance[row, step], _SOURCE, subject.name)

        path = self.paths[f"predicted/{subject.name}"] = np.full_like(self.paths["true"], np.nan)
        path[units, step] = predicted[row, step]

    def _by_width(self, subject: ModelUnderTest, data: Mapping[str, Inputs]) -> Iterator[Result]:
        for width, gaps in self._widths.items():
            if not len(gaps.start):
                continue
            distance = gaps.distance(_track(subject, data[f"test width {width}"], gaps.channels)[0])
            measure = partial(
                mean_of, method=subject.name, axis="half_width", level=width, population=_UNDRIVEN
            )
            yield from measure(
                distance[np.arange(len(distance)), gaps.end - 1],
                gaps.trajectory,
                metric="final_hidden_error",
            )
            yield from measure(gaps.end - gaps.start, metric="gap_steps")

    def _switches(self, subject: ModelUnderTest, data: Inputs) -> Array:
        """1 for each scene that ends in a switch. Without `identify`, tracks are matched."""
        answer, channels = self._scenes.answer, self._scenes.channels
        if subject.offers("identify"):
            chosen = subject.ask("identify", data, answer.shape)
            if not np.isin(chosen, range(answer.shape[1])).all():
                raise ExperimentError(
                    f"Expected {subject.name}.identify to return indices of the detections."
                )
            return (chosen != answer).any(axis=1).astype(float)
        paths = _track(subject, data, channels)[0].reshape(*answer.shape, -1, 2)
        expected = paths[np.arange(len(answer)), :, channels["detected_at"]]
        costs = ((expected[:, :, None] - channels["detections"][:, None]) ** 2).sum(axis=-1)
        return np.array(
            [
                (linear_sum_assignment(cost)[1] != true).any()
                if np.isfinite(cost).all()
                else np.nan
                for cost, true in zip(costs, answer, strict=True)
            ],
            dtype=float,
        )


def _track(
    subject: ModelUnderTest, data: Inputs, rows: Mapping[str, Array]
) -> tuple[Array, Array | None]:
    return subject.ask_with_spread("track", data, rows["observations"].shape)
