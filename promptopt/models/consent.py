"""Records which hosted models the user has agreed to send text to.

Only naming a model is consent. A key in the environment, or a name in a file, is not.
"""

import hashlib
import json
import logging
from pathlib import Path

from promptopt.errors import InputError
from promptopt.models.endpoints import ENGINES, Endpoint, check_name
from promptopt.util.files import config_folder

log = logging.getLogger(__name__)

_unsaved: set[Path] = set()


def record_consent(name: str) -> None:
    """Remembers, on this machine, that the user named this model at its present address."""
    if check_name(name)[0] in ENGINES:
        return
    endpoint = Endpoint.of(name)
    record = _record(endpoint)
    try:
        record.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        record.write_text(json.dumps({"model": name, "url": endpoint.url}) + "\n")
    except OSError as error:
        _unsaved.add(record)
        log.warning("Could not remember that you chose %s, so name it each time: %s", name, error)


def check_chosen(endpoint: Endpoint) -> None:
    """A server on this machine needs no consent, unless it would be sent a key.

    Such a server may be a proxy for a hosted model, or the key may be some other program's.
    """
    record = _record(endpoint)
    if not (endpoint.hosted or endpoint.key) or record in _unsaved or record.is_file():
        return
    sent = f"your text and {endpoint.variable('API_KEY')}" if endpoint.key else "your text"
    raise InputError(
        f"{endpoint.name} would send {sent} to {endpoint.url}, and you have not chosen it on "
        f"this machine. To agree, name it once yourself: --model {endpoint.name} "
        "(or --analyst, for the analyst)."
    )


def _record(endpoint: Endpoint) -> Path:
    """Each choice has its own file, so processes cannot overwrite each other's."""
    digest = hashlib.sha256(f"{endpoint.name}\n{endpoint.url}".encode()).hexdigest()
    return config_folder() / "chosen-v1" / f"{digest[:32]}.json"
