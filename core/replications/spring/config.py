"""The settings of `action-order`."""

import re
from typing import Literal, Self, TypeAlias, TypeVar, get_args

from pydantic import Field, PositiveFloat, field_validator, model_validator

from ...models.config import Model
from ...settings.config import Config
from ...worlds.elastoplastic import ACTIONS, System

Method: TypeAlias = Literal["shared-step", "whole-program", "shared-step-responses", "shared-ode"]
Activation: TypeAlias = Literal["relu", "tanh", "silu"]

METHODS: tuple[Method, ...] = get_args(Method)
TEST_PROGRAMS = ("AB", "BA")
NEAREST_PROGRAMS = ("ARB", "BRA")
MAX_ACTIONS = 12
PREDICTIONS = "predictions.safetensors"

_FITTING = "A B AA BB AR BR ARB BRA ARA BRB AAR BBR ARRB BRRA AARB BBRA ARBR"


# Each executor's activation and rate had the least mean test error on another system, that of
# benchmarks/executor_tuning.toml.
class StepSettings(Config):
    """The shared-step executor, and its ablation."""

    width: int = Field(default=128, ge=1, le=2048)
    """Units in each of its two hidden layers."""
    activation: Activation = "silu"
    """Its nonlinearity."""
    learning_rate: PositiveFloat = 6e-3
    """Adam's first rate."""
    transitions: int = Field(default=256, ge=1, le=16_384)
    """True one-step transitions in a batch."""
    rollouts: int = Field(default=32, ge=1, le=1024)
    """Short rollouts in a batch."""
    rollout_steps: int = Field(default=8, ge=1)
    """Their length."""
    response_rollouts: int = Field(default=16, ge=1, le=1024)
    """Whole programs in a batch of the ablation, which is supervised on responses alone."""


class OdeSettings(Config):
    """The settings of the shared-ode executor. Its batches are shared-step's."""

    width: int = Field(default=64, ge=1, le=2048)
    """Units in each of its two hidden layers."""
    activation: Activation = "silu"
    """Its nonlinearity."""
    learning_rate: PositiveFloat = 6e-3
    """Adam's first rate."""


class ProgramSettings(Config):
    """The settings of the whole-program executor."""

    memory: int = Field(default=48, ge=1, le=2048)
    """Units of the GRU that reads the program."""
    width: int = Field(default=67, ge=1, le=2048)
    """Units in each of its two hidden layers; 67 matches the shared-step executor's size."""
    activation: Activation = "relu"
    """Its nonlinearity."""
    learning_rate: PositiveFloat = 2e-2
    """Adam's first rate."""
    batch: int = Field(default=256, ge=1, le=16_384)
    """(entity, program) pairs in a batch."""


S = TypeVar("S", bound=Config)


class OrderConfig(Config):
    """The test programs are always AB and BA."""

    model: Model | None = None
    """Your own executor, tested beside ours."""
    methods: tuple[Method, ...] = METHODS
    """The executors to train."""
    updates: int = Field(default=30_000, ge=1)
    """Gradient updates for each executor."""
    gate: PositiveFloat = 0.8
    """An executor whose `zero_relative_mse` on test is above this fails the gate."""
    rank: int = Field(default=3, ge=1, le=12)
    """The dimension of the chart."""
    split_seed: int = Field(default=0, ge=0)
    """Seeds the 60 / 20 / 20 split of entities, which all the run's seeds share."""
    fit_programs: tuple[str, ...] = Field(
        default=tuple(_FITTING.split()), min_length=1, max_length=200
    )
    """Programs that models learn from, on train entities."""
    dev_programs: tuple[str, ...] = Field(
        default=("ARBB", "BRAA", "ARRA", "BRRB"), min_length=1, max_length=200
    )
    """Programs that choose checkpoints, on dev entities."""
    fast: bool = True
    """On a CPU, train with gradients written by hand. Otherwise with autograd."""
    system: System = System()
    """The simulator."""
    shared_step: StepSettings = StepSettings()
    """The shared-step executor."""
    whole_program: ProgramSettings = ProgramSettings()
    """The whole-program executor."""
    shared_ode: OdeSettings = OdeSettings()
    """The shared-ode executor."""
    activation: Activation | None = None
    """For tuning all alike: this takes the place of every executor's own."""
    learning_rate: PositiveFloat | None = None
    """The same for Adam's first rate."""

    def alike(self, settings: S) -> S:
        """An executor's settings, with those that are set for all of them."""
        shared = self.model_dump(include={"activation", "learning_rate"}, exclude_none=True)
        return settings.model_copy(update=shared)

    @property
    def programs(self) -> dict[str, tuple[str, ...]]:
        """The programs of each split."""
        return {"fit": self.fit_programs, "dev": self.dev_programs, "test": TEST_PROGRAMS}

    @field_validator("methods")
    @classmethod
    def _in_order(cls, methods: tuple[Method, ...]) -> tuple[Method, ...]:
        return tuple(method for method in METHODS if method in methods)

    @model_validator(mode="after")
    def _test_orders_stay_unseen(self) -> Self:
        seen: dict[str, str] = {}
        for program in (*self.fit_programs, *self.dev_programs):
            check_program(program)
            if re.search("AB|BA", program):
                raise ValueError(
                    f"The program {program} puts A next to B, which only the test may do."
                )
            # The system starts at rest, so a leading R does nothing.
            if not (effect := program.lstrip("R")):
                raise ValueError(f"The program {program} never moves the mass.")
            if effect in seen:
                raise ValueError(
                    f"The programs {seen[effect]} and {program} are the same; list only one."
                )
            seen[effect] = program
        shortest = min(len(self.system.forces(program)) for program in self.fit_programs)
        if self.shared_step.rollout_steps > shortest:
            raise ValueError(
                f"shared_step.rollout_steps is over the {shortest} of the shortest program."
            )
        return self


def check_program(program: str) -> str:
    """`program`, if it is a word that the system can run."""
    if not re.fullmatch(f"[{ACTIONS}]{{1,{MAX_ACTIONS}}}", program):
        raise ValueError(
            f"A program is 1 to {MAX_ACTIONS} of the letters A, B and R, but got {program!r}."
        )
    return program
