"""A folder that stock `datasets.load_dataset` reads: from `data export`, or made in the cache on demand."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rsbench.common.files import StrPath, absolute, digest_of, home, walk_files
from rsbench.common.outputs import check_free_space, exclusive, write_atomic
from rsbench.common.ownership import check_folder, check_same_settings, origin_of
from rsbench.common.progress import notify, progress_bar
from rsbench.errors import InputError
from rsbench.loaders.finding.discovery import EXPORT_MARKER
from rsbench.loaders.finding.generated import CARD_NAME
from rsbench.loaders.huggingface.benchmark import BENCHMARK, BENCHMARK_NAME, MUST_BE_LISTED, benchmark_for
from rsbench.loaders.huggingface.card import CARD, Part, render_card
from rsbench.loaders.huggingface.shards import plan_shards, shard_pattern, superseded
from rsbench.loaders.huggingface.tables import (
    SplitRows,
    coverage,
    make_tables,
    nothing_there,
    open_even_if_absent,
    splits_of,
)
from rsbench.loaders.locations import LocalDataset, how_to_get


def export(
    name: str,
    root: StrPath | None = None,
    out: StrPath | None = None,
    *,
    embed: bool = False,
    configs: Sequence[str] = (),
) -> tuple[Path, list[SplitRows]]:
    """Write a card and Parquet into `out`, by default `./NAME`. An interrupted export resumes."""
    local = open_even_if_absent(name, root)
    folder = absolute(out or local.dataset.name)
    folder = folder.with_name(f"{folder.name}-export") if out is None and folder == local.root else folder
    tables = make_tables(local, configs)
    _check_destination(folder, local)
    CARD.check(folder / CARD_NAME, card_for(tables, embed, folder.name))
    with exclusive(folder):
        write_atomic(folder / EXPORT_MARKER, f"{local.dataset.name}\n{_origin(local)}")
        write_folder(folder, tables, embed)
        path = folder / BENCHMARK_NAME
        if benchmark := new_benchmark(tables, path.read_bytes() if path.exists() else None, folder):
            write_atomic(path, benchmark)
    return folder, tables


def write_folder(folder: Path, tables: Sequence[SplitRows], embed: bool) -> None:
    """Write the missing shards, then the card that switches to them, and only then drop the old ones."""
    shards = plan_shards(tables, embed)
    stale = superseded(walk_files(folder) if folder.exists() else (), shards, folder)
    missing = [shard for shard in shards if not (folder / shard.name).exists()]
    check_free_space(folder, total := sum(shard.image_bytes for shard in missing))
    with progress_bar("Embedding", total, show=embed, in_bytes=True) as advance:
        for shard in missing:
            shard.write(folder / shard.name)
            advance(shard.image_bytes)
    CARD.write(folder / CARD_NAME, card_for(tables, embed, folder.name))
    for name in stale:
        (folder / name).unlink()


def card_for(tables: Sequence[SplitRows], embed: bool, load_name: str) -> str:
    parts = [Part(t.config.name, t.split, len(t.rows), shard_pattern(t, embed)) for t in tables]
    return render_card(tables[0].dataset, parts, load_name, is_index=not embed)


def new_benchmark(tables: Sequence[SplitRows], existing: bytes | None, place: object) -> bytes | None:
    """The `eval.yaml` to write, if any. An edited one stays: its owner may have fitted it to the Hub."""
    if not (text := benchmark_for(tables)):
        return None
    if existing is not None and not BENCHMARK.is_unedited(existing, text):
        notify(f"{place}: {BENCHMARK_NAME} was edited, or rsbench did not write it, so it is kept.")
        return None
    return sealed if (sealed := BENCHMARK.seal(text).encode()) != existing else None


def describe_export(place: Path | str, tables: Sequence[SplitRows]) -> str:
    lines = coverage(tables)
    dataset = tables[0].dataset
    if dataset.is_published and dataset.licence and not any(table.image_columns for table in tables):
        lines.append(f"There are no images in it. {how_to_get(dataset)}")
    if benchmark_for(tables):
        lines.append(MUST_BE_LISTED)
    name = place.name if isinstance(place, Path) and place.parent == Path.cwd() else str(place)
    return "\n".join([*lines, f"Load it with: datasets.load_dataset({name!r})"])


def _check_destination(folder: Path, local: LocalDataset) -> None:
    marker = folder / EXPORT_MARKER
    check_folder(folder, marker.exists())
    check_folder(folder, marker.exists(), () if local.is_empty else local.top_folders)
    if not marker.exists():
        return
    name, _, origin = marker.read_text(encoding="utf-8").partition("\n")
    if name != local.dataset.name:
        raise InputError(f"{folder} holds an export of {name}. Delete it, or pass `out=DIR`.")
    # An index holds nothing of its own, and a published dataset is the same wherever it lies.
    if any("-embedded-" in name for name in walk_files(folder)) and not local.dataset.is_published:
        check_same_settings(folder, "an export", {"source": origin}, {"source": _origin(local)})


def _origin(local: LocalDataset) -> str:
    return origin_of([local.root])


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
    folder = home() / "cache" / "indexes" / digest_of(card_for(tables, False, "")) / local.dataset.name
    write_folder(folder, tables, embed=False)

    import datasets

    from rsbench.loaders.huggingface.decoding import feature_for

    cache = None if streaming else str(home() / "cache" / "arrow")
    rows = datasets.load_dataset(str(folder), chosen.name, split=split, streaming=streaming, cache_dir=cache)
    samples = [sample for table in tables for sample in local.samples[table.split]]
    for column, role in chosen.images.items():
        if role in ("input", "target") and (
            feature := feature_for((s.files[role] for s in samples if role in s.files), local.dataset.bits)
        ):
            rows = rows.cast_column(column, feature)
    # A DataLoader cannot collate nulls, so a split goes without the columns of which it has nothing.
    empty = {
        t.split: {name for name in t.rows[0] if all(row[name] is None for row in t.rows)} for t in tables
    }
    if split is None:
        return type(rows)({name: _without(part, empty[name]) for name, part in rows.items()})
    named = [columns for name, columns in empty.items() if name in split or split == "all"]
    return _without(rows, set().union(*named))


def _without(rows: Any, columns: set[str]) -> Any:
    """A stream's `remove_columns` would decode each image twice."""
    return (
        rows.select_columns([name for name in rows.column_names if name not in columns]) if columns else rows
    )
