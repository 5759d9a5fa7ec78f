"""The declaration of `probe`, and its claims."""

from functools import partial

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Headline, Preset
from ...contract.intervals import by_unit
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness.config import LEARNED, PRESETS
from ...harness.declaring import on_episodes
from ...models.config import own_methods
from ...numerics import paired
from ...worlds.point_mass.baselines import PHASES
from .config import CLOCK, RAW, ProbeConfig, control_of, probes_of
from .scorer import Probing

METRICS = (
    Metric(
        "r2", "Variance explained on visible test frames", "higher", "variance of the test targets"
    ),
    Metric("probe_dimension", "Features that the ridge readout sees"),
    Metric("probe_strength", "The ridge strength chosen on dev"),
    Metric("removal_change", "RMS change in the prediction with the probed directions removed"),
    Metric("random_removal_change", "The same with as many random directions removed"),
    Metric("use_ratio", "How much more the probed directions matter", "", "random_removal_change"),
    Metric("hidden_fraction", "Frames in which the object is hidden", "", "frames"),
)


def _explains_more(probe: str, rival: str, quantity: str, margin: float, run: Evidence) -> Finding:
    """Whether one R² exceeds another by a margin.

    The interval is that of the ratio of their errors, in which an episode's own variance cancels.
    """
    own, theirs, sizes = by_unit(run, *(Headline(each, "r2", quantity) for each in (probe, rival)))
    score, other = (run.value(each, "r2", quantity) for each in (probe, rival))
    errors = paired.of_ratio(1 - own, 1 - theirs, sizes)
    gain = paired.Interval(*((1 - other) * (1 - end) for end in (errors.high, max(errors.low, 0))))
    return Finding(gain.over(margin), {"R²": score, rival: other}, {"gain": gain})


def _beats_the_clock(encoder: str, quantity: str, run: Evidence) -> Finding:
    """The better readout against the clock's nonlinear one, since a straight line is no rival."""
    rival = f"{CLOCK}/nonlinear"
    margin = max(-run.value(rival, "r2", quantity), 0)  # so that its own R² is over 0 too
    found = [_explains_more(probe, rival, quantity, margin, run) for probe in probes_of(encoder)]
    return min(found, key=lambda each: [True, None, False].index(each.holds))


def _judged(config: ProbeConfig) -> list[str]:
    """The encoders that claims are made about."""
    return [*own_methods(config.model), *_built_in(config)] or [RAW]


def _built_in(config: ProbeConfig) -> list[str]:
    return [*([PHASES] if config.world else []), *([LEARNED] if config.learned.updates else [])]


def _claims(config: ProbeConfig) -> list[Claim]:
    claims = []
    for encoder in _judged(config):
        for quantity in config.conditions:
            what = quantity or "the state"
            # The handcrafted encoder sees one frame, which shows no velocity.
            control = (encoder, quantity) == (PHASES, "velocity")
            for probe in probes_of(encoder):
                test = partial(_explains_more, probe, control_of(probe), quantity, config.margin)
                claims.append(Claim(f"{probe}: {what} is accessible", test, control=control))
            if encoder != PHASES:
                statement = f"{encoder} tells more of {what} than the clock does"
                claims.append(Claim(statement, partial(_beats_the_clock, encoder, quantity)))
    return claims


def _headlines(config: ProbeConfig) -> list[Headline]:
    encoders = dict.fromkeys([*_judged(config), RAW, CLOCK])
    probes = [probe for encoder in encoders for probe in probes_of(encoder)]
    controls = [control_of(probe) for encoder in _judged(config) for probe in probes_of(encoder)]
    return [
        *(Headline(m, "r2", q) for q in config.conditions for m in (*probes, *controls)),
        *(Headline(m, "use_ratio", q) for m in config.models for q in config.conditions),
    ]


PLOTS = (
    Plot(
        "What a readout recovers",
        "seeds",
        "r2",
        reference=(1, "perfect"),
        about="Each control is the same readout fitted to shuffled targets. The clock knows only "
        "the step's number, and is hard to beat on scripted demonstrations. On the point mass, "
        "readouts with no prefix are of the handcrafted encoder. A high score shows that a "
        "quantity is accessible, not that it is used.",
    ),
    Plot("Each episode", "units", "r2", about="Against the variance of all test frames."),
    Plot(
        "Is it used?",
        "seeds",
        "use_ratio",
        log=True,
        reference=(1, "as random ones"),
        about="How far a model's predictions move when the directions that the linear readout "
        "found are taken out of its latent, against as many random ones.",
    ),
)

EXPERIMENT = on_episodes(
    name="probe",
    question="What can a simple readout recover from a frozen representation?",
    config=ProbeConfig,
    scorer=Probing,
    metrics=METRICS,
    presets={name: Preset(seeds=each.seeds) for name, each in PRESETS.items()},
    claims=_claims,
    headlines=_headlines,
    plots=PLOTS,
    on_card=lambda config, model: (
        Headline(f"{model}/linear", "r2"),
        Headline(f"{RAW}/linear", "r2"),
    ),
    demo={"trajectories": 200, "learned.updates": 500},
)
