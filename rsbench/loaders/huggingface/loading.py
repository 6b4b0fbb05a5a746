"""`datasets` objects from any working directory, with no export step."""

from typing import Any

from rsbench.errors import InputError
from rsbench.files import StrPath, digest_of, home
from rsbench.loaders.huggingface.export import write_folder
from rsbench.loaders.huggingface.tables import (
    coverage,
    make_tables,
    nothing_there,
    open_even_if_absent,
    splits_of,
)
from rsbench.progress import notify


def load_stored(
    name: str | None, config: str | None, split: str | None, streaming: bool, root: StrPath | None
) -> Any:
    """Index the files in the cache, and hand that folder to `datasets.load_dataset`."""
    local = open_even_if_absent(name, root)
    tables = make_tables(local, [config or local.dataset.configs[0].name])
    chosen = tables[0].config
    expected = splits_of(local.dataset, chosen)
    # Slices and sums such as `test[:10%]` are for `datasets` to parse.
    if split is not None and split.isalpha() and split != "all":
        split = local.dataset.split_name(split)
        if split not in expected:
            raise InputError(
                f"{local.dataset.name}'s {split} split is offered only in the `synthetic` configuration."
            )
        if not (tables := [table for table in tables if table.split == split]):
            raise InputError(nothing_there(local, chosen, split))
        expected = [split]
    if sum(len(table.rows) for table in tables) != sum(local.dataset.splits[one] for one in expected):
        notify(f"This copy of {local.dataset.name} is partial. {coverage(tables, expected)[0]}.")
    folder = (
        home() / "cache" / "indexes" / digest_of(*(table.digest for table in tables)) / local.dataset.name
    )
    write_folder(folder, tables, embed=False)

    import datasets

    cache = None if streaming else str(home() / "cache" / "arrow")
    return datasets.load_dataset(str(folder), chosen.name, split=split, streaming=streaming, cache_dir=cache)
