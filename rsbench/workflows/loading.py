"""`rsbench.load_dataset`."""

from typing import Any

from rsbench.files import StrPath
from rsbench.loaders.huggingface.loading import load_stored


def load_dataset(
    name: str | None = None,
    config: str | None = None,
    *,
    split: str | None = None,
    streaming: bool = False,
    root: StrPath | None = None,
) -> Any:
    """A dataset as the objects that `datasets.load_dataset` returns, reading the images where they are."""
    return load_stored(name, config, split, streaming, root)
