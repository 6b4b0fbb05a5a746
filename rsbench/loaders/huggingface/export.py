"""`data export`: a folder that stock `datasets.load_dataset` reads."""

from collections.abc import Sequence
from pathlib import Path

from rsbench.errors import InputError
from rsbench.files import StrPath, absolute, walk_files
from rsbench.loaders.discovery import EXPORT_MARKER
from rsbench.loaders.huggingface.card import Part, render_card
from rsbench.loaders.huggingface.shards import plan_shards, shard_pattern, superseded
from rsbench.loaders.huggingface.tables import Table, coverage, make_tables, open_even_if_absent
from rsbench.loaders.locations import LocalDataset, how_to_get
from rsbench.outputs import check_free_space, check_output_folder, exclusive, write_atomic
from rsbench.progress import progress_bar

CARD_NAME = "README.md"


def export(
    name: str,
    root: StrPath | None = None,
    out: StrPath | None = None,
    *,
    embed: bool = False,
    configs: Sequence[str] = (),
) -> tuple[Path, list[Table]]:
    """Write a card and Parquet into `out`, by default `./NAME`. An interrupted export resumes."""
    local = open_even_if_absent(name, root)
    folder = absolute(out or local.dataset.name)
    _check_destination(folder, local)
    tables = make_tables(local, configs)
    with exclusive(folder):
        write_atomic(folder / EXPORT_MARKER, local.dataset.name)
        write_folder(folder, tables, embed)
    return folder, tables


def write_folder(folder: Path, tables: Sequence[Table], embed: bool) -> None:
    """Write the missing shards, then the card that switches to them, and only then drop the old ones."""
    shards = plan_shards(tables, embed)
    stale = superseded(walk_files(folder) if folder.exists() else (), shards, folder)
    missing = [shard for shard in shards if not (folder / shard.name).exists()]
    check_free_space(folder, total := sum(shard.image_bytes for shard in missing))
    with progress_bar("Embedding", total, show=embed, in_bytes=True) as advance:
        for shard in missing:
            shard.write(folder / shard.name)
            advance(shard.image_bytes)
    write_atomic(folder / CARD_NAME, card_for(tables, embed, folder.name))
    for name in stale:
        (folder / name).unlink()


def card_for(tables: Sequence[Table], embed: bool, load_name: str) -> str:
    parts = [Part(t.config.name, t.split, len(t.rows), shard_pattern(t, embed)) for t in tables]
    return render_card(tables[0].dataset, parts, load_name, is_index=not embed)


def describe_export(place: Path | str, tables: Sequence[Table]) -> str:
    lines = coverage(tables)
    dataset = tables[0].dataset
    if dataset.licence and not any(table.image_columns for table in tables):
        lines.append(f"There are no images in it. {how_to_get(dataset)}")
    name = place.name if isinstance(place, Path) and place.parent == Path.cwd() else str(place)
    return "\n".join([*lines, f"Load it with: datasets.load_dataset({name!r})"])


def _check_destination(folder: Path, local: LocalDataset) -> None:
    check_output_folder(folder, EXPORT_MARKER)
    for top in () if local.is_empty else local.top_folders:
        check_output_folder(folder, EXPORT_MARKER, top)
    marker = folder / EXPORT_MARKER
    if marker.exists() and (made_for := marker.read_text(encoding="utf-8")) != local.dataset.name:
        raise InputError(f"{folder} holds an export of {made_for}. Delete it, or pass --out DIR.")
