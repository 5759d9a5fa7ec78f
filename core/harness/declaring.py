"""From a scorer to an experiment that can be queued, run, judged and put on the report card."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..contract.experiment import Context, Experiment, StoredDataset
from ..contract.records import Metric, Record
from ..episodes.episode_set import EpisodeSet
from ..episodes.kinds import of_kind
from .config import PRESETS, PROTOCOL, TEST_EPISODES, EpisodesConfig
from .held_out import on_each_test_split
from .scorer import C, Scorer


def on_episodes(
    *, config: type[C], scorer: type[Scorer[C]], metrics: Sequence[Metric], **declared: Any
) -> Experiment[C]:
    """Declare a test that runs on a dataset of episodes, in an environment or on the point mass.

    The first of `metrics` is its main one. The other keywords are those of `Experiment`.
    """

    def run(config: C, context: Context) -> Iterator[Record]:
        from . import running  # only now, since it needs torch

        return running.run(scorer, metrics[0].name, config, context)

    def prepare(config: C, stored: StoredDataset | None) -> C:
        if stored is None:
            return config
        return config.fitted_to(_as_tested(config, stored))

    # The harness's numbers are part of every test's, so a change to either makes new configs.
    declared["protocol"] = PROTOCOL + declared.get("protocol", 1) - 1
    declared.setdefault("presets", PRESETS)
    declared.setdefault("worlds", ("episodes", "env", "built-in"))
    return Experiment(
        config=config,
        run=on_each_test_split(run),
        rehearse=run,
        metrics=(*metrics, TEST_EPISODES),
        data=lambda config: config.source(),
        prepare=prepare,
        remarks=lambda config, stored: config.remarks(_as_tested(config, stored)) if stored else (),
        **declared,
    )


def _as_tested(config: EpisodesConfig, stored: StoredDataset) -> EpisodeSet:
    return of_kind(stored, EpisodeSet, "try sensor-consistency").skipping(config.frame_skip)
