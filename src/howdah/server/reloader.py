"""The last good model, which the supervisor rebuilds when the model file or the catalog changes."""

import threading
import time
from dataclasses import replace

from howdah.core.errors import HowdahError
from howdah.core.messages import Message
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import CatalogOptions, RuleOptions
from howdah.core.progress import logger
from howdah.data.protocols import Engine
from howdah.engines.local import LocalEngine
from howdah.io.sources import is_model_file, is_path
from howdah.jobs.fit import ModelSource, load_or_fit_model, open_fitted_model
from howdah.jobs.standing_rules import add_standing_rules, read_standing_rules
from howdah.models.model import ALL_MODES, FittedModel
from howdah.models.rule_set import NO_RULES
from howdah.models.storage import load_model
from howdah.server.snapshot import ModelSnapshot
from howdah.server.versions import WatchedInput

POLL_SECONDS = 0.25
RETRY_SECONDS = 60.0  # a failure may be transient, such as a timeout or a full disk


class ModelReloader:
    """`snapshot` is only ever replaced by a valid model. A log is fitted once, and not watched."""

    def __init__(self, engine: Engine, source: ModelSource, options: ParsedOptions) -> None:
        self._options = replace(options, given_names=())  # a reload ignores the fitting options
        self._model_path = source if is_path(source) and is_model_file(source) else None
        # Versions are read first, so that a change during the load is noticed afterwards.
        self._model_inputs = [WatchedInput(self._model_path)] if self._model_path else []
        catalog_paths = filter(is_path, options[CatalogOptions].sources)
        self._catalog_inputs = list(map(WatchedInput, catalog_paths))
        self._inputs = self._model_inputs + self._catalog_inputs
        self._failed_versions: list[object] = []
        self._retry_time = 0.0
        if self._model_path:
            source = load_model(LocalEngine(), self._model_path)
        # The catalog files apply over the model's own catalog, never over their earlier contents.
        self._base_catalog = source.parameters.catalog if isinstance(source, FittedModel) else None
        groups = {
            group: value for group, value in options.groups.items() if group is not RuleOptions
        }
        model = load_or_fit_model(engine, source, replace(options, groups=groups), ALL_MODES)
        self._rules = read_standing_rules(options, model.parameters.items, model.parameters.catalog)
        self.snapshot = ModelSnapshot(add_standing_rules(model, self._rules))

    def watch_inputs(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(POLL_SECONDS):
            self.poll_inputs()

    def poll_inputs(self) -> None:
        for watched in self._inputs:
            watched.poll_version()
        versions: list[object] = [watched.stable_version for watched in self._inputs]
        is_retry = versions == self._failed_versions
        if is_retry and time.monotonic() < self._retry_time:
            return
        for includes_model in (True, False):  # a bad model file must not block a new catalog
            inputs = self._model_inputs if includes_model else self._catalog_inputs
            if not any(watched.has_changed for watched in inputs):
                continue
            try:
                self._reload_inputs(includes_model)
            except Exception as error:  # no input may end the watching thread
                self._failed_versions, self._retry_time = versions, time.monotonic() + RETRY_SECONDS
                if not is_retry:
                    logger.warning(describe_reload_failure(error))
                is_retry = True

    def _reload_inputs(self, includes_model: bool) -> None:
        """Read the catalog, against the model file if `includes_model`, or else the snapshot."""
        inputs = self._inputs if includes_model else self._catalog_inputs
        if includes_model and self._model_path:
            base = load_model(LocalEngine(), self._model_path)
        else:
            base = self.snapshot.open_model().with_catalog(self._base_catalog)
        model = open_fitted_model(LocalEngine(), base, self._options)
        model = add_standing_rules(model, self._rules if includes_model else NO_RULES)
        if not all(watched.verify_version() for watched in inputs):
            return  # an input was written while it was read, so a later poll reads it again
        self.snapshot, self._base_catalog = ModelSnapshot(model), base.parameters.catalog
        names = " and ".join(watched.name for watched in inputs if watched.has_changed)
        for watched in inputs:
            watched.loaded_version = watched.stable_version
        logger.info(f"Switching to the new {names}.")


def describe_reload_failure(error: Exception) -> Message:
    cause = error.message if isinstance(error, HowdahError) else f"{type(error).__name__}: {error}"
    return Message("Keeping the old model. ", cause)
