"""A study's plans, made against the stored datasets."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from ..basics.errors import InputError
from ..contract.experiment import StoredDataset
from ..experiments.every_test.experiment import AllConfig
from ..settings import masks
from .card_plans import CardPlans
from .plan import Plan, plan_study
from .study_file import Study

_MOST_REMARKED = 20


class Planning:
    """`remarks` are for whoever queues the plans. A study of `all` has `cards`."""

    def __init__(self, study: Study, load_dataset: Callable[[str], StoredDataset]) -> None:
        for each in study.configs:
            masks.refuse_secrets(each.model_dump(mode="json"))
        self._load = load_dataset
        self.remarks: list[str] = []
        self.study = study = self._with_preferred_data(study)
        of_cards = [each for each in study.configs if isinstance(each, AllConfig)]
        self.cards = [CardPlans(study, each, self._load) for each in of_cards]
        self.plans = [] if self.cards else plan_study(study, self._load)
        self.leave_out({})
        for plan in self.plans[:_MOST_REMARKED]:
            experiment, config = plan.prepared()
            found = experiment.remarks(config, self.dataset(plan))
            self.remarks += [remark for remark in found if remark not in self.remarks]
        if len(study.seeds) > 1 and any(p.one_seed and not p.training for p in self.plans):
            self.remarks.append(
                "The dataset has its own splits, so one set of weights is run with one seed."
            )

    def leave_out(self, unsupported: Mapping[str, str]) -> None:
        """Take out of the cards the tests with these hashes, each for its reason."""
        if self.cards:
            every = (plan for card in self.cards for plan in card.plans(unsupported))
            self.plans = list({plan.config_hash: plan for plan in every}.values())

    def dataset(self, plan: Plan) -> StoredDataset | None:
        """The stored dataset that a plan uses."""
        return self._load(str(plan.dataset)) if plan.requires.stored_dataset else None

    def _with_preferred_data(self, study: Study) -> Study:
        chosen = any({"dataset", "synthetic"} & each.model_fields_set for each in study.configs)
        if chosen or not study.prefers:
            return study
        with suppress(InputError):
            found = self._load(study.prefers)
            if found.kind == "sensors" and found.settings.get("reader") == study.prefers:
                configs = [c.model_copy(update={"dataset": study.prefers}) for c in study.configs]
                return replace(study, configs=configs)
        self.remarks.append(
            f"This runs on synthetic data, since {study.prefers} has not been added."
        )
        return study
