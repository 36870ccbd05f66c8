"""The models of one command, with their shared cache and budget."""

import logging
import pkgutil
from contextlib import AbstractContextManager, AsyncExitStack
from copy import copy
from pathlib import Path
from typing import Self

from promptopt.errors import InputError
from promptopt.models.billing import Account
from promptopt.models.budget import Budget, Ledger
from promptopt.models.cache import Cache
from promptopt.models.cache_check import CacheCheck
from promptopt.models.consent import check_chosen
from promptopt.models.endpoints import ENGINES, Endpoint, check_name
from promptopt.models.engines.sender import InProcess
from promptopt.models.model import DryModel, Model
from promptopt.models.prices import FREE, price_of
from promptopt.models.request import Backend
from promptopt.models.settings import ModelSettings
from promptopt.models.usage import Usage, itemised
from promptopt.results import UsageReport

log = logging.getLogger(__name__)

_DEFAULT_SETTINGS = ModelSettings()
_NO_CAPS = Budget()

type Engines = dict[tuple[str, str], Backend]
"""In-process models, by name and settings."""


class Models:
    """Opens models by name, and closes them at the end of an `async with` block."""

    def __init__(
        self,
        cache: Path | Cache,
        settings: ModelSettings = _DEFAULT_SETTINGS,
        budget: Budget = _NO_CAPS,
        *,
        batch: bool = False,
        dry_run: bool = False,
        engines: Engines | None = None,
        check_cache: bool = False,
    ) -> None:
        """An open `cache`, and all that is put in `engines`, are the caller's to close.

        With `check_cache`, a server's cached answers are used only after it has repeated a few.
        """
        self.settings = settings
        self.budget = budget
        self.batch = batch
        self.dry_run = dry_run
        self._cache = cache if isinstance(cache, Cache) else Cache(Path(cache), dry_run=dry_run)
        self._own_cache = self._cache is not cache
        self._engines = engines
        self.check_cache = check_cache
        self._ledger = Ledger(budget, self._cache)
        self._model_class = DryModel if dry_run else Model
        self._models: dict[tuple[str, str], Model] = {}
        self._dropped: dict[str, list[str]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as closing:
            if self._own_cache:
                closing.callback(self._cache.close)
            for model in self._models.values():
                closing.push_async_callback(model.close)

    def get(self, name: str) -> Model:
        """The model of this name. Nothing is loaded or sent until it is asked."""
        provider, settings = name.partition(":")[0], self.settings
        in_process = provider in ENGINES
        key = name, repr(settings.engine.get(provider, {}) if in_process else settings.effort)
        if key not in self._models:
            self._models[key] = (
                self._in_process_model(key) if in_process else self._http_model(name)
            )
        return self._models[key]

    def under(self, own: ModelSettings) -> Self:
        """The same cache, caps and limits, for a task with its own engine settings and effort."""
        view = copy(self)
        view.settings = self.settings.model_copy(
            update={"engine": own.engine, "effort": own.effort}
        )
        return view

    @property
    def usage(self) -> Usage:
        """What reached a model in this process."""
        return sum(self._ledger.breakdown.values(), Usage())

    @property
    def spent(self) -> Usage:
        """What the whole run has used, before and since it was resumed."""
        return self._ledger.earlier + self.usage

    @property
    def breakdown(self) -> dict[tuple[str, str], Usage]:
        """`usage`, by model and stage."""
        return dict(self._ledger.breakdown)

    @property
    def dropped(self) -> dict[str, list[str]]:
        """The parameters that servers rejected, by model."""
        return {name: list(dropped) for name, dropped in self._dropped.items() if dropped}

    @property
    def left(self) -> tuple[int | None, float | None]:
        """Calls and dollars left under the caps; None where there is no cap."""
        return self._ledger.left

    def report(self) -> UsageReport:
        """The keys that every command which asks a model adds to its result."""
        return {
            "usage": self.usage.as_dict(),
            "breakdown": itemised(self.breakdown),
            "dropped_parameters": self.dropped,
        }

    def holding_back(self, calls: int, cost: float) -> AbstractContextManager[None]:
        """Inside the block, this much of the caps cannot be spent."""
        return self._ledger.holding_back(calls, cost)

    def require(self, usage: Usage) -> None:
        """Raises BudgetSpent unless the caps have room for all of this."""
        self._ledger.require(usage.calls, usage.cost or 0)

    def _in_process_model(self, key: tuple[str, str]) -> Model:
        provider, model = check_name(name := key[0])
        engines = {} if self._engines is None else self._engines
        if key not in engines:
            engine = self.settings.engine.get(provider, {})
            engines[key] = pkgutil.resolve_name(ENGINES[provider])(model, engine)
        account = Account(name, FREE, self._ledger, self._cache)
        sender = InProcess(
            engines[key], account, self.settings.concurrency, lent=engines is self._engines
        )
        return self._model_class(sender, account)

    def _http_model(self, name: str) -> Model:
        from promptopt.models.http.providers import backend_for, can_batch, sender_for

        endpoint = Endpoint.of(name)
        self._check_allowed(endpoint)
        account = Account(name, price_of(endpoint), self._ledger, self._cache)
        if account.price is None and self.budget.max_cost is not None:
            _check_unpriced(endpoint)
        batch = self.batch and can_batch(endpoint)
        backend = backend_for(endpoint, self.settings)
        self._dropped[name] = backend.capabilities.dropped
        billed, direct = account.price not in (None, FREE), not (batch or self.dry_run)
        cache_check = CacheCheck(
            self._cache,
            name,
            backend.identity,
            required=direct and self.check_cache,
            periodic=direct and not billed,  # Nothing is paid for twice unless the user asks.
        )
        return self._model_class(
            sender_for(backend, account, self.settings, batch=batch),
            account.for_batches() if batch else account,
            self.settings.effort,
            paid=endpoint.hosted or billed,
            cache_check=cache_check,
        )

    def _check_allowed(self, endpoint: Endpoint) -> None:
        if self.settings.local_only and endpoint.hosted:
            raise InputError(
                f"This task sets local_only, and {endpoint.name} would send its text off this "
                "machine. Name a local: or vllm: model, or a server on localhost."
            )
        if not self.dry_run:
            check_chosen(endpoint)
            endpoint.check_key()


def _check_unpriced(endpoint: Endpoint) -> None:
    if endpoint.hosted:
        raise InputError(
            f"The price of {endpoint.name} is unknown, so a cap on dollars cannot be kept. Use "
            f"--max-calls, or set {endpoint.variable('PRICES')} to the dollars for a million "
            "input, cached input and output tokens, such as 0.1,0.01,0.5."
        )
    log.warning("%s has no known price, so --max-cost does not count its calls", endpoint.name)
