"""Parquet files: an index of paths, or self-contained with the images' original bytes."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rsbench.common.images.files import read_bytes
from rsbench.common.outputs import atomic_path
from rsbench.errors import InputError
from rsbench.loaders.huggingface.tables import Row, SplitRows

SHARD_BYTES = 1_000_000_000
# A streaming reader holds a whole row group, several times over.
ROW_GROUP_BYTES = 32_000_000
# Ranks and loader workers divide a stream by shard, so shards come in multiples of this.
_SHARD_MULTIPLE = 16
_SHARD_NAME = re.compile(r"\w+/\w+-(index|embedded)-[0-9a-f]{16}-\d{5}\.parquet")


@dataclass(frozen=True)
class Shard:
    table: SplitRows
    number: int
    rows: range
    embedded: bool

    @property
    def name(self) -> str:
        return shard_pattern(self.table, self.embedded).replace("*", f"{self.number:05d}")

    @property
    def image_bytes(self) -> int:
        return sum(map(self._row_bytes, self.rows))

    def write(self, path: Path) -> None:
        schema = arrow_schema(self.table)
        # Images neither compress nor repeat, and statistics would keep copies of them.
        plain = [name for name in schema.names if name not in self.table.image_columns]
        options = {"compression": "none", "use_dictionary": plain, "write_statistics": plain}
        with (
            atomic_path(path) as partial,
            partial.open("wb") as file,
            pq.ParquetWriter(file, schema, **(options if self.embedded else {})) as writer,
        ):
            for group in self._row_groups():
                writer.write_table(pa.Table.from_pylist(group, schema))

    def _row_bytes(self, index: int) -> int:
        return sum(size for size, *_ in self.table.file_versions[index]) if self.embedded else 0

    def _row_groups(self) -> Iterator[list[Row]]:
        group: list[Row] = []
        held = 0
        for index in self.rows:
            if group and held + self._row_bytes(index) > ROW_GROUP_BYTES:
                yield group
                group, held = [], 0
            row = self.table.rows[index]
            group.append(row | {column: self._cell(row[column]) for column in self.table.image_columns})
            held += self._row_bytes(index)
        yield group

    def _cell(self, value: Path | list[Path] | None) -> Any:
        if isinstance(value, list):
            return [self._cell(path) for path in value]
        if value is None:
            return None
        return {"bytes": read_bytes(value), "path": value.name} if self.embedded else {"path": str(value)}


def shard_pattern(table: SplitRows, embedded: bool) -> str:
    return f"{table.config.name}/{table.split}-{'embedded' if embedded else 'index'}-{table.digest}-*.parquet"


def plan_shards(tables: Sequence[SplitRows], embedded: bool) -> list[Shard]:
    shards = []
    for table in tables:
        count, rows = _shard_count(table, embedded), len(table.rows)
        shards += [
            Shard(table, n, range(n * rows // count, (n + 1) * rows // count), embedded) for n in range(count)
        ]
    return shards


def _shard_count(table: SplitRows, embedded: bool) -> int:
    count = _SHARD_MULTIPLE if table.image_columns else 1
    if embedded:
        total_bytes = sum(size for row in table.file_versions for size, *_ in row)
        count = max(1, math.ceil(total_bytes / SHARD_BYTES))
        if count > _SHARD_MULTIPLE:
            count = _SHARD_MULTIPLE * math.ceil(count / _SHARD_MULTIPLE)
    return min(count, len(table.rows))


def superseded(existing: Iterable[str], shards: Sequence[Shard], place: object) -> list[str]:
    """The old shards that `shards` replace. Embedded images are never dropped with nothing in their place."""
    old = sorted(set(filter(_SHARD_NAME.fullmatch, existing)) - {shard.name for shard in shards})
    replaced = {shard.name.partition("-")[0] for shard in shards if shard.embedded}
    if lost := sorted({name.partition("-")[0] for name in old if "-embedded-" in name} - replaced):
        raise InputError(
            f"{place} holds embedded {', '.join(lost)}, which this would remove. "
            "Include them again, or choose another destination."
        )
    return old


def arrow_schema(table: SplitRows) -> pa.Schema:
    import datasets

    features = datasets.Features(
        id=datasets.Value("string"), **dict.fromkeys(table.config.images, datasets.Image())
    )
    if table.config.with_frames:
        features["frames"] = datasets.List(datasets.Image())
    features.update({column.name: datasets.Value(column.dtype) for column in table.dataset.columns})
    return features.arrow_schema
