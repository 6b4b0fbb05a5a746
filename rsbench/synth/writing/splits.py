"""Keeping the splits that several runs write apart, by their content."""

from collections.abc import Mapping, Sequence

from rsbench.errors import InputError, bullets


def refuse_shared_pictures(
    stored: Mapping[str, Mapping[str, Sequence[str]]], new: Mapping[str, Mapping[str, Sequence[str]]]
) -> None:
    """Both hold each sample's `picture_digests`, by split and id."""
    first_use: dict[str, tuple[str, str]] = {}
    clashes: dict[str, None] = {}
    for split, samples in (*stored.items(), *new.items()):
        for sample_id, digests in samples.items():
            for digest in digests:
                other_split, other_id = first_use.setdefault(digest, (split, sample_id))
                if other_split != split and split in new:
                    clashes[f"{sample_id} ({split}) is the same picture as {other_id} ({other_split})"] = None
    if clashes:
        heading = (
            "These sources are already in another split, so a test would be of what was trained on. Use "
            "other pictures, or let one run into a new folder divide them with `test_share=0.1`"
        )
        raise InputError(bullets(heading, list(clashes), most=5))
