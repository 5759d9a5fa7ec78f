"""The Queue page's form, made from an experiment's config."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ...core.basics.dotted_keys import flatten, spell
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.contract.experiment import Experiment, Preset
from ...core.datasets import synthetic
from ...core.experiments import registry
from ...core.experiments.every_test.experiment import NAME as ALL
from ...core.settings.config import choices, documented
from ...core.settings.user_code import code_keys, named_modules
from ...core.studies.study_file import load_study, parse_seeds
from ...core.studies.study_plans import Planning
from ...db.engine.database import UnavailableError
from ...db.files import datasets
from ...db.queue.submit import submit
from .. import access, visit
from ..components import address, widgets

_PLACE = "submit"


@st.fragment
def show() -> None:
    """A blank field keeps the value that it shows.

    It opens the database only when it must, so that an outage does not clear what has been typed.
    """
    visit.catch_up()
    widgets.section(
        "Submit",
        "A blank field keeps the value that it shows. Your own models are submitted from the "
        "command line, where their code is.",
    )
    first, second, third = st.columns(3)
    with first:
        offered = [name for name in registry.names() if name != ALL]  # it always names a model
        experiment, *others = registry.under(address.choose("Experiment", "experiment", offered))
    with third:
        replicated = experiment.name in registry.REPLICATIONS
        if replicated and address.flag("On a dataset or an environment", "own"):
            experiment = others[0]
        if experiment.name in registry.ON_EPISODES and address.flag("On episodes", "episodes"):
            experiment = others[-1]
    with second:
        preset = address.optional("Preset", "preset", list(experiment.presets), "None")
    start = experiment.preset(preset)
    # The fields' keys name no preset, so that choosing one leaves what has been typed.
    with st.form("submit"):
        first, second, _ = st.columns(3)
        name = first.text_input("Study", key="submit study", placeholder=experiment.name)
        seeds = second.text_input(
            "Seeds", key="submit seeds", placeholder=",".join(map(str, start.seeds))
        )
        settings = _fields(experiment, start)
        key = f"queue {experiment.name} {bool(others)} {preset}"
        asked = st.form_submit_button("Queue the runs", key=key, type="primary")
    if asked:
        with widgets.remembered_refusals(_PLACE):
            planned = _plan(experiment.name, preset, settings, seeds, name)
            widgets.act(partial(_submit, planned), _PLACE)
    widgets.last_refusal(_PLACE)


def _stored_datasets() -> list[dict[str, Any]]:
    """While the database is away, those that it last had."""
    with suppress(UnavailableError), access.read() as connection:
        st.session_state["datasets"] = datasets.current(connection)
    return st.session_state.get("datasets", [])


def _fields(experiment: Experiment[Any], start: Preset) -> list[str]:
    model, preset = experiment.config, flatten(start.config) | dict(start.sweep)
    every, code = list(documented(model)), tuple(f"{key}." for key in code_keys(model))
    tables = {key.rpartition(".")[0] for key, _, _ in every}
    fields = [
        each for each in every if each[0] not in tables and not f"{each[0]}.".startswith(code)
    ]
    settings = []
    for index, (key, default, meaning) in enumerate(fields):
        if index % 4 == 0:
            columns = st.columns(4)
        shown: dict[str, Any] = {
            "key": f"field {model.__name__} {experiment.name} {key}",
            "placeholder": spell(preset[key]) if key in preset else default or "unset",
            "help": escape_markdown(meaning.replace("`", "")),
        }
        options = choices(model, key)
        if key == "dataset":
            on_episodes = "split_by" in model.model_fields
            options = [d["name"] for d in _stored_datasets() if ("kind" in d) == on_episodes]
            options = options if on_episodes else [synthetic.NAME, *options]
            stored = start.prefers in options
            shown["placeholder"] = start.prefers if stored else shown["placeholder"]
        column, label = columns[index % 4], escape_markdown(key)
        typed = (
            column.selectbox(label, options, None, **shown)
            if options
            else column.text_input(label, **shown)
        )
        if typed and typed.strip():
            settings.append(f"{key}={typed}")
    return settings


def _plan(
    experiment: str, preset: str | None, settings: list[str], seeds: str, name: str
) -> Planning:
    numbers = parse_seeds(seeds) if seeds.strip() else None
    with access.read() as connection:
        load = cache(partial(datasets.load, connection))
        study = load_study(
            experiment,
            preset=preset,
            settings=settings,
            seeds=numbers,
            name=name or None,
            load_dataset=load,
        )
        if any(map(named_modules, study.configs)):
            raise InputError("A config that names code must be submitted from the command line.")
        return Planning(study, load)


def _submit(planned: Planning, connection: Connection) -> str:
    study = planned.study
    made = submit(connection, study.name, planned.plans, study.seeds, owner=access.visitor())
    said = f"{study.name}: queued {count(len(made.queued), 'run')}, and reused {len(made.reused)}."
    if made.begun_by != access.visitor():
        said += f" {made.begun_by} began this study."
    return " ".join([said, *made.remarks, *planned.remarks])
