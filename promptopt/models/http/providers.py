"""Chooses the dialect, transport and sender for each provider."""

import logging
from collections.abc import Callable

from promptopt.errors import InputError
from promptopt.models.billing import Account
from promptopt.models.endpoints import Endpoint
from promptopt.models.http.anthropic import AnthropicMessages
from promptopt.models.http.backend import HttpBackend
from promptopt.models.http.batch.apis import AnthropicBatches, BatchApi, OpenAIBatches
from promptopt.models.http.batch.jobs import BatchJobs
from promptopt.models.http.batch.sender import BatchSender
from promptopt.models.http.ollama import OllamaBackend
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


def backend_for(endpoint: Endpoint, settings: ModelSettings) -> HttpBackend:
    model, effort, timeout = endpoint.model, settings.effort, settings.timeout
    plain, sdk = AiohttpTransport(endpoint, timeout), SdkTransport(endpoint, timeout)
    match endpoint.provider:
        case "openai":
            return HttpBackend(endpoint, ChatOrResponses(model, effort), sdk)
        case "anthropic":
            return HttpBackend(endpoint, AnthropicMessages(model, effort), sdk)
        case "ollama":
            return OllamaBackend(endpoint, ChatCompletions(model, effort), plain)
        case _ if endpoint.is_azure:
            return HttpBackend(endpoint, ChatOrResponses(model, effort), plain)
    return HttpBackend(endpoint, ChatCompletions(model, effort), plain)


def sender_for(
    backend: HttpBackend, account: Account, settings: ModelSettings, *, batch: bool
) -> Sender:
    direct = HttpSender(backend, account, settings)
    if not isinstance(backend.transport, SdkTransport):
        return direct
    api = BATCH_APIS[backend.endpoint.provider](backend.transport)
    return BatchSender(direct, BatchJobs(api, backend, account.for_batches()), on=batch)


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
