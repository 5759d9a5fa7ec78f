"""What `sensor-consistency` puts to the test."""

from functools import partial

from ...contract.claims import Claim, Evidence, Finding, NotMeasuredError
from .config import SensorConfig

SIGNIFICANCE = 0.05


def _same_beats_wrong(run: Evidence, method: str = "cross-sensor") -> Finding:
    gap, p = run.value(method, "gap"), run.value(method, "gap_p_value")
    return Finding(gap > 1 and (p < SIGNIFICANCE or None), {"gap": gap, "p": p})


def _same_beats_population(run: Evidence) -> Finding:
    same, population = (run.value("cross-sensor", f"{m}_distance") for m in ("same", "population"))
    return Finding(same < population, {"same": same, "population": population})


def _branches_beat_population(run: Evidence, prefix: str = "") -> Finding:
    sensors = run.config["sensors"]
    worst = max(run.value(prefix + s, "nmmse", panel) for s in sensors for panel in "AB")
    return Finding(worst < 1, {"worst NMMSE": worst})


def _gap_survives_within_groups(run: Evidence) -> Finding:
    gap = run.value("cross-sensor", "within_group_gap")
    low = run.value("cross-sensor", "within_group_gap_ci_low")
    return Finding(gap > 1 and (low > 1 or None), {"within-group gap": gap, "lower bound": low})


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
        _same_beats_wrong,
        "Cluster Haptic: gap 4.5, 19 of 19 surfaces",
    ),
    Claim(
        "They are closer to each other than to the population prediction", _same_beats_population
    ),
    Claim(
        "All four branches predict better than the population",
        _branches_beat_population,
        "Cluster Haptic: all four under 1",
    ),
    Claim("The gap survives within groups", _gap_survives_within_groups),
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
            partial(_same_beats_wrong, method=own),
        ),
        Claim(
            f"With {own}, all four branches predict better than the population",
            partial(_branches_beat_population, prefix=f"{own}/"),
        ),
    ]
