"""Turns `PROVIDER:MODEL` into a server's address, key and extra request fields.

These come only from the user's environment, so that someone else's task file cannot set them.
"""

import ipaddress
import json
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from promptopt.errors import InputError

ENGINES = {
    "local": "promptopt.models.engines.local.backend:LocalBackend",
    "vllm": "promptopt.models.engines.vllm.backend:VllmBackend",
}
"""Providers that run in this process. Each class takes the model's name and engine settings."""

PRESETS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "xai": "https://api.x.ai/v1",
    "groq": "https://api.groq.com/openai/v1",
    "ollama": "http://localhost:11434/v1",
}

_RESERVED_FIELDS = {
    *("model", "messages", "input", "system", "stream", "n"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
}
"""Setting one of these would change the prompt, the reply's format or the most a call can cost."""

_NAME = re.compile(r"([a-z][a-z0-9_-]*):(\S(?:.*\S)?)")


def check_name(name: str) -> tuple[str, str]:
    """Checks the form of a model's name, and returns its provider and its model."""
    match = _NAME.fullmatch(name)
    if not match or not name.isprintable() or match[2].startswith("//"):
        raise InputError(
            f"{name!r} is not a model name. Write PROVIDER:MODEL with the provider in lower case, "
            "such as openai:gpt-6-luna or local:HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )
    return match[1], match[2]


@dataclass(frozen=True)
class Endpoint:
    """A model behind a server."""

    provider: str
    model: str
    url: str

    @classmethod
    def of(cls, name: str) -> Endpoint:
        provider, model = check_name(name)
        variable = _variable(provider, "BASE_URL")
        url = os.environ.get(variable, "").strip() or PRESETS.get(provider)
        if not url:
            raise InputError(
                f"{name} needs an address. Set {variable} to its Chat Completions server, such as "
                f"http://localhost:8000/v1, or use one of: {', '.join([*PRESETS, *ENGINES])}."
            )
        if not _is_plain_url(url):
            # The value is not shown, since it may hold a secret.
            raise InputError(
                f"{variable} must be an http:// or https:// address with no space, user name, "
                f"password or query. A key belongs in {_variable(provider, 'API_KEY')}."
            )
        # People often give an address with the path that is added to it here.
        added = r"/v1(/messages)?" if provider == "anthropic" else "/chat/completions"
        return cls(provider, model, re.sub(f"{added}$", "", url.rstrip("/")))

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def key(self) -> str:
        return os.environ.get(self.variable("API_KEY"), "").strip()

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def hosted(self) -> bool:
        """Whether text leaves this machine. Ollama forwards its `cloud` tags to its own service."""
        forwarded = self.provider == "ollama" and self.model.lower().endswith((":cloud", "-cloud"))
        return forwarded or not self.loopback

    @property
    def is_azure(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        return self.provider.startswith("azure") or host.endswith((".azure.com", ".azure.us"))

    def extra_body(self) -> dict[str, Any]:
        """The fields that the user adds to every request to this provider."""
        variable = self.variable("EXTRA_BODY")
        try:
            fields = json.loads(os.environ.get(variable, "").strip() or "{}")
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise InputError(f'{variable} must be a JSON object, such as {{"top_k": 1}}.')
        if reserved := sorted(_RESERVED_FIELDS & fields.keys()):
            raise InputError(f"promptopt sets `{reserved[0]}` itself. Take it out of {variable}.")
        return fields

    def variable(self, suffix: str) -> str:
        return _variable(self.provider, suffix)

    def check_key(self) -> None:
        variable = self.variable("API_KEY")
        if not self.key and not self.loopback and self.url == PRESETS.get(self.provider):
            raise InputError(f"{self.name} needs a key. Set {variable} in your environment.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{variable} holds a character that no key has. Set it again.")


def _variable(provider: str, suffix: str) -> str:
    return f"{provider.upper().replace('-', '_')}_{suffix}"


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and url.isprintable() and "@" not in parts.netloc and not set(url) & set("?# ")
