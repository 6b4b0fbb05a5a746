"""`--set KEY=VALUE`."""

from collections.abc import Sequence
from typing import Any

import tomli

from rsbench.errors import InputError


def parse_changes(assignments: Sequence[str], **options: Any) -> dict[str, Any]:
    """`KEY=VALUE` texts, and the options that were given. A value is TOML, or else plain text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"--set {assignment} is not KEY=VALUE. Write it like --set batch_size=8.")
        try:
            changes[key] = tomli.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            changes[key] = text
    return changes | {key: value for key, value in options.items() if value is not None}


def network_keywords(assignments: Sequence[str]) -> dict[str, Any]:
    """From `--set network.KEY=VALUE`, for commands that take no recipe."""
    changes = parse_changes(assignments)
    if others := [key for key in changes if not key.startswith("network.")]:
        raise InputError(
            f"--set {others[0]}: only the network can be set here. Write --set network.KEY=VALUE."
        )
    return {key.removeprefix("network."): value for key, value in changes.items()}
