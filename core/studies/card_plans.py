"""The plans that one config of `all` stands for: one for each test that applies, and its own."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..basics.errors import InputError, UnsupportedError, located
from ..contract.experiment import StoredDataset
from ..experiments.every_test.experiment import AllConfig
from ..experiments.every_test.routing import Routing
from .plan import Plan, plan_study
from .study_file import Study


class CardPlans:
    """`study` is one of `all`, and `config` one of its configs."""

    def __init__(
        self, study: Study, config: AllConfig, load_dataset: Callable[[str], StoredDataset]
    ) -> None:
        self._study, self._config, self._load = study, config, load_dataset
        self._tests: dict[str, Plan] = {}
        self._reasons: dict[str, str] = {}
        with located(study.source):
            routing = Routing(config, load_dataset)
            for name in routing.names:
                self._plan(routing, name)

    def plans(self, unsupported: Mapping[str, str]) -> list[Plan]:
        """Its own first. `unsupported` says, by hash, why some tests proved not to apply."""
        hashes = {name: plan.config_hash for name, plan in self._tests.items()}
        queued = {name: each for name, each in hashes.items() if each not in unsupported}
        reasons = self._reasons | {n: unsupported[hashes[n]] for n in hashes if n not in queued}
        if not queued:
            why = [f"{name}: {reasons[name]}" for name in hashes or reasons]
            raise InputError(f"No test applies to {self._config.model.method}. {' '.join(why)}")
        own = self._config.model_copy(update={"queued": queued, "not_measured": reasons})
        record = plan_study(replace(self._study, configs=[own]), self._load)
        return [*record, *(self._tests[name] for name in queued)]

    def _plan(self, routing: Routing, name: str) -> None:
        try:
            test, config = routing.config_of(name)
            alone = replace(self._study, experiment=test, configs=[config], source=None)
            (self._tests[name],) = plan_study(alone, self._load)
        except UnsupportedError as error:
            self._reasons[name] = str(error)
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None
