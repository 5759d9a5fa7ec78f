"""What the Compare page was asked to compare, read from the database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from ...core.analysis.variants import MEASURE, Group, Row, describe, repeat, varying
from ...db.read import labels, lookup, study_results
from ..charts.style import is_reference

MOST_CONFIGS = 100

Measure = tuple[object, ...]


@dataclass(frozen=True)
class Side:
    """One method of one config, with its rows of one measure."""

    name: str
    key: str
    group: Group

    @property
    def method(self) -> str:
        """Its name alone."""
        return self.group.results[0]["method"]

    @property
    def members(self) -> list[tuple[Group, Row]]:
        """As the fairness check takes them."""
        return [(self.group, row) for row in self.group.results]


class Subjects:
    """The configs of some runs, each over all its seeds; or, if they share one, the runs singly."""

    def __init__(
        self, connection: Connection, picked: Sequence[lookup.Row], *, whole: bool
    ) -> None:
        self._connection, self.picked = connection, picked
        places = list(dict.fromkeys((run["study"], run["config_hash"]) for run in picked))
        self._places, self.cut = places[:MOST_CONFIGS], len(places) > MOST_CONFIGS
        self.singly = len(places) == 1 and len(picked) > 1 and not whole
        self.groups = self.load("v_results")
        self.told_apart = varying(self.groups)

    def load(self, view: str, only: Sequence[Group] = ()) -> list[Group]:
        """In the order that they were picked."""
        short = [(g.keys["study"], g.keys["config"]) for g in only]
        places = [p for p in self._places if not only or (p[0], p[1][:8]) in short]
        studies, hashes = (list(dict.fromkeys(each)) for each in zip(*places, strict=True))
        found = study_results.load(self._connection, studies, view, curves=True, configs=hashes)
        by_place = {(group.keys["study"], group.keys["config"]): group for group in found}
        groups = [by_place[s, h[:8]] for s, h in places if (s, h[:8]) in by_place]
        if not self.singly:
            return groups
        return [
            replace(
                group,
                keys=group.keys | {"run": run["run_id"][:8]},
                seeds={repeat(run): group.seeds.get(repeat(run), "missing")},
                results=[row for row in group.results if row["run_id"] == run["run_id"]],
            )
            for group in groups
            for run in self.picked
        ]

    def name(self, group: Group) -> str:
        """What sets it apart from the others."""
        return describe(group, self.told_apart)

    def measures(self) -> list[Measure]:
        """Those that most groups have come first, and then the most telling."""
        order = {name: place for place, name in enumerate(metrics(self.groups))}
        ranks: dict[Measure, list[object]] = {}
        holders: dict[Measure, set[int]] = {}
        for index, group in enumerate(self.groups):
            for row in group.results:
                holders.setdefault(measure := tuple(row[key] for key in MEASURE), set()).add(index)
                ranks[measure] = [
                    order[row["metric"]],
                    row["axis"],
                    row["split"] != "test",
                    spelt(measure),
                ]
        return sorted(ranks, key=lambda measure: (-len(holders[measure]), ranks[measure]))

    def sides(self, measure: Measure, groups: Sequence[Group] | None = None) -> list[Side]:
        """Oracles and references come last."""
        found = []
        for group in self.groups if groups is None else groups:
            by_method: dict[str, list[Row]] = {}
            for row in measured(group, measure).results:
                by_method.setdefault(row["method"], []).append(row)
            for method, rows in by_method.items():
                name = " · ".join(filter(None, [self.name(group), labels.method(rows[0])]))
                key = [group.keys["study"], group.keys["config"], group.keys.get("run"), method]
                side = Side(
                    name or group.keys["study"],
                    "/".join(map(str, filter(None, key))),
                    replace(group, results=rows),
                )
                found.append(side)
        return sorted(
            found, key=lambda side: (side.group.results[0]["oracle"], is_reference(side.method))
        )

    def runs(self) -> tuple[list[lookup.Row], dict[str, str]]:
        """Those whose curves to draw, and the series that each belongs to, by its id."""
        names = {row["run_id"]: self.name(g) for g in self.groups for row in g.results}
        for run in self.picked:
            apart = f"run {run['run_id'][:8]} ({labels.state(run)})"
            names.setdefault(run["run_id"], apart)
        return lookup.list_runs(
            self._connection, lookup.ids_of(self._connection, list(names))
        ), names


def measured(group: Group, measure: Measure) -> Group:
    """With its rows of that measure alone."""
    rows = [row for row in group.results if tuple(row[key] for key in MEASURE) == measure]
    return replace(group, results=rows)


def spelt(measure: Measure) -> str:
    """Such as 'nmse · test · AB'."""
    row = dict(zip(MEASURE, measure, strict=True))
    return " · ".join(map(str, filter(None, [row["metric"], row["split"], labels.place(row)])))


def metrics(groups: Sequence[Group]) -> list[str]:
    """The most telling first: results before curves, those with a direction, on most methods."""
    methods: dict[str, set[str]] = {}
    kinds = {}
    for row in (row for group in groups for row in group.results):
        methods.setdefault(row["metric"], set()).add(row["method"])
        curve = "last_step" in row
        kinds[row["metric"]] = (curve, not (curve or row["better"]))
    return sorted(methods, key=lambda name: (kinds[name], -len(methods[name]), len(name), name))
