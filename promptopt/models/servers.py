"""Which dialect, wire and sender each provider gets."""

import logging
from collections.abc import Callable

from promptopt.errors import InputError
from promptopt.models.account import Account
from promptopt.models.batch import Batched
from promptopt.models.batch_apis import AnthropicBatches, BatchApi, OpenAIBatches
from promptopt.models.batch_jobs import Jobs
from promptopt.models.chat import Chat
from promptopt.models.direct import Direct
from promptopt.models.endpoints import Endpoint
from promptopt.models.flight import Sender
from promptopt.models.messages import Messages
from promptopt.models.ollama import Ollama
from promptopt.models.responses import ChatOrResponses
from promptopt.models.server import Server
from promptopt.models.settings import ModelSettings
from promptopt.models.wire import PlainWire, SdkWire

log = logging.getLogger(__name__)

BATCH_APIS: dict[str, Callable[[SdkWire], BatchApi]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
}


def server_for(endpoint: Endpoint, settings: ModelSettings) -> Server:
    model, effort, timeout = endpoint.model, settings.effort, settings.timeout
    match endpoint.provider:
        case "openai":
            return Server(endpoint, ChatOrResponses(model, effort), SdkWire(endpoint, timeout))
        case "anthropic":
            return Server(endpoint, Messages(model, effort), SdkWire(endpoint, timeout))
        case "ollama":
            return Ollama(endpoint, Chat(model, effort), PlainWire(endpoint, timeout))
    return Server(endpoint, Chat(model, effort), PlainWire(endpoint, timeout))


def sender_for(
    server: Server, account: Account, settings: ModelSettings, *, batch: bool, going_on: bool
) -> Sender:
    direct = Direct(server, account, settings, going_on=going_on)
    if not isinstance(server.wire, SdkWire):
        return direct
    api = BATCH_APIS[server.endpoint.provider](server.wire)
    return Batched(direct, Jobs(api, server, account.for_batches()), on=batch)


def can_batch(endpoint: Endpoint) -> bool:
    if endpoint.provider in BATCH_APIS:
        return True
    if endpoint.hosted:
        raise InputError(
            f"--batch works with {' and '.join(f'{name}:' for name in BATCH_APIS)} models, and "
            f"{endpoint.name} would be billed in full. Leave --batch out to use it."
        )
    log.warning("%s has no batch API, so it is asked directly", endpoint.name)
    return False
