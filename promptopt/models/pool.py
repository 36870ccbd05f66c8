"""The models of one command, with their shared cache and budget."""

import logging
import pkgutil
from contextlib import AbstractContextManager, AsyncExitStack
from pathlib import Path
from typing import Any, Self

from promptopt.errors import InputError
from promptopt.models.account import Account
from promptopt.models.budget import Budget, Ledger
from promptopt.models.cache import Cache
from promptopt.models.consent import check_chosen
from promptopt.models.endpoints import ENGINES, Endpoint, check_name
from promptopt.models.in_process import InProcess
from promptopt.models.model import DryModel, Model
from promptopt.models.prices import FREE, price_of
from promptopt.models.settings import ModelSettings
from promptopt.models.usage import Usage, itemised

log = logging.getLogger(__name__)

_DEFAULT_SETTINGS = ModelSettings()
_NO_CAPS = Budget()


class Models:
    def __init__(
        self,
        cache: Path,
        settings: ModelSettings = _DEFAULT_SETTINGS,
        budget: Budget = _NO_CAPS,
        *,
        batch: bool = False,
        dry_run: bool = False,
    ) -> None:
        self.settings = settings
        self.budget = budget
        self.batch = batch
        self.dry_run = dry_run
        self._cache = Cache(Path(cache), dry_run=dry_run)
        self._ledger = Ledger(budget, self._cache)
        self._kind = DryModel if dry_run else Model
        self._models: dict[str, Model] = {}
        self._dropped: dict[str, list[str]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as closing:
            closing.callback(self._cache.close)
            for model in self._models.values():
                closing.push_async_callback(model.close)

    def get(self, name: str) -> Model:
        """The model of this name. Nothing is loaded or sent until it is asked."""
        if name not in self._models:
            in_process = check_name(name)[0] in ENGINES
            self._models[name] = self._engine(name) if in_process else self._served(name)
        return self._models[name]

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

    def report(self) -> dict[str, Any]:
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

    def _engine(self, name: str) -> Model:
        provider, model = check_name(name)
        engine = self.settings.engine.get(provider, {})
        backend = pkgutil.resolve_name(ENGINES[provider])(model, engine)
        account = Account(name, FREE, self._ledger, self._cache)
        sender = InProcess(backend, account, self.settings.concurrency)
        return self._kind(sender, account, None, paid=False, in_process=True)

    def _served(self, name: str) -> Model:
        from promptopt.models.servers import can_batch, sender_for, server_for

        endpoint = Endpoint.of(name)
        self._check_allowed(endpoint)
        account = Account(name, price_of(endpoint), self._ledger, self._cache)
        if account.price is None and self.budget.max_cost is not None:
            _check_unpriced(endpoint)
        batch = self.batch and can_batch(endpoint)
        server = server_for(endpoint, self.settings)
        self._dropped[name] = server.dropped
        return self._kind(
            sender_for(server, account, self.settings, batch=batch),
            account.for_batches() if batch else account,
            self.settings.effort,
            paid=endpoint.hosted or account.price not in (None, FREE),
            in_process=False,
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
