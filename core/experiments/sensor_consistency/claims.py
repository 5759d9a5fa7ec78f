"""What `sensor-consistency` puts to the test."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...contract.claims import Claim, Evidence, Finding, NotMeasuredError
from ...contract.experiment import Headline
from .config import SensorConfig

SIGNIFICANCE = 0.05
_GAP = Headline("cross-sensor", "gap")


def _beside(gap: Headline, metric: str, run: Evidence) -> float:
    return run.value(**vars(replace(gap, metric=metric)))


def same_beats_wrong(gap: Headline, run: Evidence) -> Finding:
    """Whether a gap is over 1, and by more than chance."""
    value, p = run.value(**vars(gap)), _beside(gap, "gap_p_value", run)
    return Finding(value > 1 and (p < SIGNIFICANCE or None), {"gap": value, "p": p})


def same_beats_population(gap: Headline, run: Evidence) -> Finding:
    """Whether a gap's branches are nearer to each other than to the population's prediction."""
    same, population = (_beside(gap, f"{to}_distance", run) for to in ("same", "population"))
    return Finding(same < population, {"same": same, "population": population})


def all_beat_population(errors: Sequence[Headline], run: Evidence) -> Finding:
    """Whether each branch's `nmmse` is under 1."""
    worst = max(run.value(**vars(each)) for each in errors)
    return Finding(worst < 1, {"worst NMMSE": worst})


def gap_survives_within_groups(gap: Headline, run: Evidence) -> Finding:
    """Whether a gap stays over 1 when the wrong entity is of the same group."""
    value, low = (_beside(gap, f"within_group_gap{end}", run) for end in ("", "_ci_low"))
    return Finding(value > 1 and (low > 1 or None), {"within-group gap": value, "lower bound": low})


def _branches_beat_population(run: Evidence, prefix: str = "") -> Finding:
    sensors = run.config["sensors"]
    errors = [Headline(prefix + s, "nmmse", panel) for s in sensors for panel in "AB"]
    return all_beat_population(errors, run)


def _target_is_more_accurate(run: Evidence) -> Finding:
    target, sensors = run.config["target"], run.config["sensors"]
    if target not in sensors:
        raise NotMeasuredError("the target is neither of the two sensors")
    (other,) = set(sensors) - {target}
    lead = min(
        run.value(other, "nmmse", a) - run.value(target, "nmmse", b) for a, b in ("AB", "BA")
    )
    return Finding(lead > 0, {"smaller lead in NMMSE": lead})


_OF_OURS = (
    Claim(
        "The sensors agree more on the same entity than on a wrong one",
        partial(same_beats_wrong, _GAP),
        "Cluster Haptic: gap 4.5, 19 of 19 surfaces",
    ),
    Claim(
        "They are closer to each other than to the population prediction",
        partial(same_beats_population, _GAP),
    ),
    Claim(
        "All four branches predict better than the population",
        _branches_beat_population,
        "Cluster Haptic: all four under 1",
    ),
    Claim("The gap survives within groups", partial(gap_survives_within_groups, _GAP)),
    Claim(
        "The target's own sensor is the more accurate under both assignments",
        _target_is_more_accurate,
        "Cluster Haptic: acceleration under both",
    ),
)


def claims(config: SensorConfig) -> list[Claim]:
    """Those about our compilers, and then about the user's."""
    if config.model is None:
        return list(_OF_OURS)
    own = config.model.method
    return [
        *_OF_OURS,
        Claim(
            f"With {own}, the sensors agree more on the same entity than on a wrong one",
            partial(same_beats_wrong, Headline(own, "gap")),
        ),
        Claim(
            f"With {own}, all four branches predict better than the population",
            partial(_branches_beat_population, prefix=f"{own}/"),
        ),
    ]
