"""What experiments make of their stored results: verdicts, headlines and report cards."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, select

from ..core.analysis import card as cards
from ..core.analysis.requests.shared import Request
from ..core.analysis.variants import OF_RESULTS, Row, Variant
from ..core.analysis.verdicts import Review, review
from ..core.basics.errors import InputError
from ..core.contract.claims import Place
from .read import lookup
from .read.study_results import peers, variants, with_results
from .schema import runs

_NOT_OF_CARDS = (
    *("rows", "columns", "better", "x", "color", "facet", "band", "smooth", "log", "reference"),
    *("tolerance", "xlim", "ylim"),
)


def reviews_of(
    connection: Connection, loaded: Sequence[Variant], study: Sequence[Variant]
) -> list[Review]:
    """The headlines, verdicts and omissions of some of a study's variants, which have results."""

    def units(variant: Variant, place: Place) -> list[Row]:
        match = dict(zip(OF_RESULTS, place, strict=True))
        return with_results(connection, [variant], units=True, **match)[0].results

    found = review(loaded, study, partial(peers, connection), units)
    for index, each in enumerate(found):
        if not each.variant.tracked:
            counted = [run["id"] for run in each.variant.runs if run["counts"]]
            found[index] = replace(each, unmeasured=lookup.unmeasured(connection, counted))
    return found


def reviewed(
    connection: Connection, chosen: Sequence[Variant], study: Sequence[Variant]
) -> list[Review]:
    """As `reviews_of`, for variants whose results are still to be loaded."""
    return reviews_of(connection, with_results(connection, chosen), study)


def card_of(connection: Connection, study: str, only: Collection[str] | None = None) -> cards.Card:
    """The report card of a study's configs of `all`, or of those whose hash is in `only`."""
    every = variants(connection, [study])
    records = [v for v in every if cards.is_card(v) and (only is None or v.config_hash in only)]
    if not records:
        raise InputError(f"The study {study!r} has no report card; worldlab run all makes one.")
    tested = {each for record in records for each in record.config["queued"].values()}
    chosen = [*records, *(each for each in every if each.config_hash in tested)]
    return cards.card(reviewed(connection, chosen, every), put_away(connection, study))


def card_asked_for(connection: Connection, request: Request) -> cards.Card:
    """The card of a table's or a plot's one study. It takes no option that selects results."""
    for name in request.given().keys() & {*Request.options(), *_NOT_OF_CARDS} - {"studies"}:
        flag = request.options()[name].flag
        raise InputError(f"A report card has every model and test, so it does not take {flag}.")
    if len(request.studies) != 1:
        raise InputError("A report card is of one study.")
    found = card_of(connection, request.studies[0])
    if not any(cell.result for row in found.cells.values() for cell in row.values()):
        raise InputError(" ".join(["The card has no results yet.", *found.omissions]))
    return found


def put_away(connection: Connection, study: str) -> set[str]:
    """The hashes of a study's configs that have a run in the archive or the bin."""
    query = select(runs.c.config_hash).distinct().where(runs.c.study == study, runs.c.archived)
    return set(connection.scalars(query))
