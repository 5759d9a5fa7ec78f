"""The declaration of `probe` on episodes."""

from functools import partial

from pydantic import Field

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Headline, Preset, deferred
from ...contract.plots import Plot
from ...harness import config as shared
from ...harness.config import EpisodesConfig
from ...harness.held_out import on_each_test_split
from ...models.config import own_methods
from .measures import OF_READOUTS, QUESTION, READOUTS, accessible, control_of, explains_more

RAW, CLOCK = "raw", "clock"


class EpisodeProbeConfig(EpisodesConfig):
    """The raw observation and the clock are always probed."""

    features: int = Field(default=64, ge=1, le=4096)
    """Fixed random features of the nonlinear readout."""
    margin: float = 0.2
    """A quantity is accessible when its R² exceeds the control's by this."""

    @property
    def encoders(self) -> list[str]:
        """The user's model, then the baselines."""
        return [*own_methods(self.model), RAW, CLOCK]


def _beats_the_clock(encoder: str, quantity: str, run: Evidence) -> Finding:
    """The better readout against the clock's nonlinear one, since a straight line is no rival."""
    rival = f"{CLOCK}/nonlinear"
    margin = max(-run.value(rival, "r2", quantity), 0)  # so that its own R² is over 0 too
    found = [explains_more(f"{encoder}/{e}", rival, quantity, margin, run) for e in READOUTS]
    return min(found, key=lambda each: [True, None, False].index(each.holds))


def _claims(config: EpisodeProbeConfig) -> list[Claim]:
    claims, encoder = [], config.encoders[0]
    for quantity in config.conditions:
        what = quantity or "the state"
        for probe in (f"{encoder}/{readout}" for readout in READOUTS):
            claims.append(
                Claim(f"{probe}: {what} is accessible", partial(accessible, probe, quantity))
            )
        statement = f"{encoder} tells more of {what} than the clock does"
        claims.append(Claim(statement, partial(_beats_the_clock, encoder, quantity)))
    return claims


def _headlines(config: EpisodeProbeConfig) -> list[Headline]:
    probes = [f"{encoder}/{readout}" for encoder in config.encoders for readout in READOUTS]
    methods = [*probes, *map(control_of, probes[: len(READOUTS)])]
    return [Headline(m, "r2", quantity) for quantity in config.conditions for m in methods]


PLOTS = (
    Plot(
        "What a readout recovers",
        "seeds",
        "r2",
        reference=(1, "perfect"),
        about="Each control is the same readout fitted to shuffled targets. The clock knows only "
        "the step's number, and is hard to beat on scripted demonstrations. A high score shows "
        "that a quantity is accessible, not that it is used.",
    ),
    Plot("Each episode", "units", "r2", about="Against the variance of all test frames."),
)

EXPERIMENT = Experiment(
    name="probe",
    question=QUESTION,
    config=EpisodeProbeConfig,
    run=on_each_test_split(f"{__package__}.episodes_pipeline"),
    rehearse=deferred(f"{__package__}.episodes_pipeline"),
    metrics=(*OF_READOUTS, shared.TEST_EPISODES),
    presets={name: Preset(seeds=each.seeds) for name, each in shared.PRESETS.items()},
    claims=_claims,
    protocol=shared.PROTOCOL,
    data=shared.data_source,
    prepare=shared.prepare,
    remarks=shared.remarks,
    headlines=_headlines,
    plots=PLOTS,
    on_card=lambda config, model: (
        Headline(f"{model}/linear", "r2"),
        Headline(f"{RAW}/linear", "r2"),
    ),
)
