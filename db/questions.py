"""Tables, comparisons and claims as Python, the commands, papers and pages all ask for them."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from ..core.analysis import filters, labels
from ..core.analysis.compare import Comparison, compare
from ..core.analysis.evaluations import at_a_glance
from ..core.analysis.requests.shared import CompareRequest
from ..core.analysis.requests.table import TableRequest
from ..core.analysis.tables import card_table
from ..core.analysis.tables.grid import Grid
from ..core.analysis.tables.tabulate import tabulate
from ..core.analysis.tasks.improvement import compare_over
from ..core.analysis.variants import Variant, directed
from ..core.analysis.verdicts import Review
from ..core.basics.errors import InputError, listing, unknown
from ..core.contract.score_names import RESULT
from . import studies as study_table
from .read import lookup, search, study_results
from .read.narrowing import narrow
from .reviews import card_asked_for, reviewed


def table(
    connection: Connection, request: TableRequest, loaded: Sequence[Variant] | None = None
) -> Grid:
    """The table of the request's studies, or of variants that are `loaded` with their results."""
    if request.card:
        return card_table.table(card_asked_for(connection, request), request)
    if loaded is None:
        loaded = study_results.variants(connection, request.studies)
        loaded = study_results.with_every_result(connection, loaded, request.metric)
    asked = (filters.matching(metric=request.metric or None), filters.parse(request.where))
    shown = [*request.rows, *request.columns]
    # An evaluation has only its headline, unless more is named.
    named = {*shown, *(filters.unquoted(clause.key) for each in asked for clause in each.clauses)}
    return tabulate(at_a_glance(narrow(connection, loaded, *asked, shown=shown), named), request)


def reviews(
    connection: Connection, study: str, only: Collection[str] | None = None
) -> list[Review]:
    """The headlines and verdicts of a study's configs, or of those whose hash is in `only`."""
    every = study_results.variants(connection, [study])
    chosen = [each for each in every if only is None or each.config_hash in only]
    return reviewed(connection, chosen, every)


def comparison(
    connection: Connection, names: tuple[str, str], request: CompareRequest
) -> Comparison:
    """Each name is a run, a config's hash, a study, a method, or filters joined by commas.

    The two are compared over their tasks, if the request names any, and otherwise in pairs.
    """
    by, metrics, where = request.by, request.metric, request.where
    if names[0] == names[1]:
        raise InputError(f"Expected two different things to compare, but got {names[0]!r} twice.")
    meant = {name: _side(connection, name, request.studies) for name in names}
    # One run is one seed, which leaves only its units to pair.
    if by is None and not request.over and all(_is_one_seed(texts) for texts, _ in meant.values()):
        has_units = all(lookup.has_units(connection, within) for _, within in meant.values())
        by = "unit" if has_units else "seed"

    selected = {}
    for name, (texts, within) in meant.items():
        hashes = [
            text.removeprefix("config=")
            for text in texts
            if re.fullmatch("config=[0-9a-f]{64}", text)
        ]
        found = study_results.variants(connection, within, hashes or None)
        if by == "unit":
            found = study_results.with_results(connection, found, units=True)
        else:
            found = study_results.with_every_result(connection, found, metrics)
        wanted = filters.matching(metric=metrics or None)
        found = directed(narrow(connection, found, where, texts, wanted), request.better)
        tested = {clause.key for each in (where, texts) for clause in filters.parse(each).clauses}
        asked = metrics or tested & {"metric", f"{RESULT}metric"}
        if not asked and any(row["better"] for each in found for row in each.results):
            found = [each.keeping(lambda row: row["better"]) for each in found]
        selected[name] = found
    if request.over:
        return compare_over(selected, request.to(TableRequest, better=None))
    return compare(selected, by or "seed", request.pool)


def _is_one_seed(texts: Sequence[str]) -> bool:
    return any(re.match(r"\s*(seed|run_id)\s*=", text) for text in texts)


def _side(connection: Connection, name: str, studies: Sequence[str]) -> tuple[list[str], list[str]]:
    """The filters that a name stands for, and the studies in which to look."""

    def among(column: str, **equal: str | list[str]) -> list[str]:
        return search.values(connection, search.Search(filters.parse(equal)), column)

    every, meanings = study_table.names(connection), {}
    if name in every:
        meanings["a study"] = ([filters.equals("study", name)], [name])
    if holders := among("study", **{f"{RESULT}method": name}, status="succeeded", archived="0"):
        meanings["a method"] = ([filters.equals("method", name)], list(studies or holders))
    if re.fullmatch(r"[0-9a-f-]{4,}", name):
        for each in among("config_hash", config_hash=name):
            within = list(studies or among("study", config_hash=each))
            meanings[f"the config {each[:12]}"] = ([f"config={each}"], within)
        if among("run_id", run_id=name):
            run = lookup.find_run(connection, name)
            if not run["counts"]:
                raise InputError(f"Run {name} is {labels.state(run)}, so its results do not count.")
            texts = [f"config={run['config_hash']}", f"run_id={run['run_id']}"]
            meanings["a run"] = (texts, [run["study"]])
    if len(meanings) > 1:
        raise InputError(
            f"{name!r} could be {listing(meanings)}; write it as study=, method= or config=."
        )
    if meanings:
        return next(iter(meanings.values()))
    if not re.search(r"[=<>~]|\sin\s*[(\[]", name):
        known = [*every, *lookup.methods(connection)]
        raise InputError(unknown("run, config, study or method", name, known))
    texts = re.split(r",(?=\s*[\w.]+\s*[=<>~!])", name)
    named = filters.parse(texts).required.get("study", ())
    return texts, [each for each in named if each in every] or list(studies or every)
