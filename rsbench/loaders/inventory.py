"""Tables of the known datasets, and of what a copy holds."""

from tabulate import tabulate

from rsbench.loaders.locations import LocalDataset, known_root
from rsbench.loaders.records import DATASETS


def dataset_table() -> str:
    rows = [
        [
            dataset.name,
            ", ".join(f"{split} {count:,}" for split, count in dataset.splits.items()),
            dataset.protocol,
            dataset.licence or "unknown",
            known_root(dataset) or "-",
        ]
        for dataset in DATASETS.values()
    ]
    return tabulate(rows, ["dataset", "splits", "protocol", "licence", "folder"])


def describe_copy(local: LocalDataset) -> str:
    """For each split, the official count and the number of files of each role."""
    splits = [local.split(name) for name in local.dataset.splits]
    roles = [role for role in local.dataset.layout if any(split.having(role) for split in splits)]
    rows = [[split.name, split.expected, *(len(split.having(role)) for role in roles)] for split in splits]
    table = tabulate(rows, ["split", "official", *roles], intfmt=",")
    return f"{local.dataset.name} at {local.root}\n\n{table}"
