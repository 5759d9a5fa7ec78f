"""What experiments make of their stored results: verdicts, headlines and report cards."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from ..core.analysis import card as cards
from ..core.analysis.variants import OF_RESULTS, Row, Variant
from ..core.analysis.verdicts import Review, review
from ..core.basics.errors import InputError
from ..core.contract.claims import Place
from .read import lookup
from .read.study_results import peers, variants, with_results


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
    return cards.card(reviewed(connection, chosen, every))
