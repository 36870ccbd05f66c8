"""Language models behind one request type, with cache, retries and budget."""

from promptopt.models.adapter import Adapter
from promptopt.models.budget import Budget
from promptopt.models.consent import record_consent
from promptopt.models.endpoints import check_name
from promptopt.models.model import Model
from promptopt.models.registry import Models
from promptopt.models.request import Answer, Message, Request, Tokens
from promptopt.models.settings import ModelSettings
from promptopt.models.usage import Usage

__all__ = [
    "Adapter",
    "Answer",
    "Budget",
    "Message",
    "Model",
    "ModelSettings",
    "Models",
    "Request",
    "Tokens",
    "Usage",
    "check_name",
    "record_consent",
]
