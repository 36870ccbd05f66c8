"""Which dialect, wire and sender each provider gets."""

import logging
from collections.abc import Callable

from promptopt.errors import InputError
from promptopt.models.billing import Account
from promptopt.models.endpoints import Endpoint
from promptopt.models.http.anthropic import Messages
from promptopt.models.http.backend import Server
from promptopt.models.http.batch.apis import AnthropicBatches, BatchApi, OpenAIBatches
from promptopt.models.http.batch.jobs import Jobs
from promptopt.models.http.batch.sender import Batched
from promptopt.models.http.ollama import Ollama
from promptopt.models.http.openai_chat import ChatCompletions
from promptopt.models.http.openai_responses import ChatOrResponses
from promptopt.models.http.sender import HttpSender
from promptopt.models.http.transport import AiohttpTransport, SdkTransport
from promptopt.models.pending import Sender
from promptopt.models.settings import ModelSettings

log = logging.getLogger(__name__)

BATCH_APIS: dict[str, Callable[[SdkTransport], BatchApi]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
}


def server_for(endpoint: Endpoint, settings: ModelSettings) -> Server:
    model, effort, timeout = endpoint.model, settings.effort, settings.timeout
    match endpoint.provider:
        case "openai":
            return Server(endpoint, ChatOrResponses(model, effort), SdkTransport(endpoint, timeout))
        case "anthropic":
            return Server(endpoint, Messages(model, effort), SdkTransport(endpoint, timeout))
        case "ollama":
            return Ollama(
                endpoint, ChatCompletions(model, effort), AiohttpTransport(endpoint, timeout)
            )
    return Server(endpoint, ChatCompletions(model, effort), AiohttpTransport(endpoint, timeout))


def sender_for(
    server: Server,
    account: Account,
    settings: ModelSettings,
    *,
    batch: bool,
    isolate_failing_rows: bool,
) -> Sender:
    direct = HttpSender(server, account, settings, isolate_failing_rows=isolate_failing_rows)
    if not isinstance(server.wire, SdkTransport):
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
