"""The keys of a dataset.toml."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from ...basics.errors import unknown
from ...settings.config import Config
from ..spectra import Bands
from ..splits import GivenSplits


class SensorFile(Bands):
    """Where one sensor's data is. The band settings, and those after them, are for raw files."""

    path: str
    """A table; or a pattern for raw recordings, with each key column in braces."""
    sheet: str | None = None
    """Which sheet of a workbook, if several hold a table."""
    channels: list[str | int] = Field(default_factory=list)
    """The columns, or sound channels from 0, that are used. Unset: all."""
    time: str = "time"
    """The column of timestamps."""
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    """The unit of the timestamps."""
    rate: PositiveFloat | None = None
    """Samples a second, for rows without timestamps. It needs `channels`."""
    skip_unreadable: bool = False
    """Mask a recording that cannot be read, instead of refusing the dataset."""

    @model_validator(mode="after")
    def _rate_has_channels(self) -> Self:
        if self.rate and not self.channels:
            raise ValueError(f"With a rate, list the columns of {self.path!r} under channels.")
        return self


class TextTables(Config):
    """How the text of a dataset file's tables is read."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the tables leave it in doubt."""
    encoding: str | None = None
    """The encoding of its text files, such as `cp1250`, where that is in doubt."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not the name of an encoding.") from None
        return encoding


class DatasetFile(TextTables):
    """The keys of a dataset file."""

    name: str
    """What configs call the dataset."""
    entity: str
    """The column that names the surface or object."""
    group: str | None = None
    """The column that names each entity's kind."""
    conditions: tuple[str, ...] = Field(min_length=1)
    """The columns that name the condition. One that holds only numbers is numeric."""
    repeat: str
    """The column that numbers the repeats."""
    sensors: dict[str, SensorFile] = Field(min_length=1)
    """Each sensor's `path`, relative to this file; or a table with that and more."""
    circular: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The period of each condition that comes round, such as `direction = 360`."""
    categorical: tuple[str, ...] = ()
    """Conditions whose numbers are only labels."""
    ignore: tuple[str, ...] = ()
    """Columns that are neither keys nor features, such as remarks."""
    synthetic: bool = False
    """Whether the data was generated. Every result on it is then marked."""
    splits: GivenSplits = Field(default_factory=dict)
    """The members of `test`, `dev`, `train` and any `test-NAME`: names or globs of entities or
    groups. Unless it is given, `train` is the rest."""

    @property
    def keys(self) -> list[str]:
        """The columns that are not features."""
        return [self.entity, *filter(None, [self.group]), *self.conditions, self.repeat]

    @field_validator("sensors", mode="before")
    @classmethod
    def _paths(cls, sensors: Any) -> Any:
        if not isinstance(sensors, dict):
            return sensors
        return {name: {"path": s} if isinstance(s, str) else s for name, s in sensors.items()}

    @model_validator(mode="after")
    def _columns_fit(self) -> Self:
        if len({key.strip().casefold() for key in self.keys}) < len(self.keys):
            raise ValueError("entity, group, conditions and repeat must name different columns.")
        for name in [*self.circular, *self.categorical]:
            if name not in self.conditions:
                raise ValueError(unknown("condition column", name, self.conditions))
        if both := set(self.circular) & set(self.categorical):
            raise ValueError(f"The condition {min(both)!r} cannot be circular and categorical.")
        return self
