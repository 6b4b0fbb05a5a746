"""Holding a share of the scenes out of training."""

from collections.abc import Iterable, Mapping

from rsbench.common.files import digest_of
from rsbench.errors import InputError, counted


def share_out(
    scenes: Iterable[str], rest: str, shares: Mapping[str, float], seed: int, earlier: Mapping[str, str]
) -> dict[str, str]:
    """Each scene's split. Scenes that an earlier run placed stay where they are when others are added."""
    order = sorted(set(scenes), key=lambda scene: digest_of(seed, scene))
    if rest in shares or not 0 < sum(shares.values()) < 1:
        raise InputError(
            f"The held-out shares must leave some for the {rest} split. Give a share such as 0.1."
        )
    quotas = {split: max(1, round(share * len(order))) for split, share in shares.items()}
    if sum(quotas.values()) >= len(order):
        raise InputError(
            f"The source has {counted(len(order), 'scene')}, too few to hold these shares out. A scene is a "
            "photograph, a sub-folder, a clip or a background. Add some, or make each split from its own "
            "source."
        )
    places = {scene: earlier[scene] for scene in order if scene in earlier}
    free = [scene for scene in order if scene not in places]
    for split, quota in quotas.items():
        missing = max(0, quota - list(places.values()).count(split))
        places, free = places | dict.fromkeys(free[:missing], split), free[missing:]
    return places | dict.fromkeys(free, rest)
