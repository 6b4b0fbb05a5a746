"""`data push`: publish self-contained shards, one at a time, so that the disk never holds a second copy."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from rich import filesize

from rsbench.common.files import StrPath, home
from rsbench.common.outputs import check_free_space, exclusive
from rsbench.common.progress import notify, progress_bar
from rsbench.errors import InputError, counted
from rsbench.loaders.finding.generated import CARD_NAME
from rsbench.loaders.finding.own_pairs import DESCRIPTION_NAME
from rsbench.loaders.hub_errors import HubError, with_retries
from rsbench.loaders.huggingface.benchmark import BENCHMARK_NAME
from rsbench.loaders.huggingface.card import CARD
from rsbench.loaders.huggingface.export import card_for, new_benchmark
from rsbench.loaders.huggingface.shards import Shard, plan_shards, superseded
from rsbench.loaders.huggingface.tables import METADATA, SplitRows, make_tables, open_even_if_absent

_SHARDS_PER_COMMIT = 16
_FREE_PRIVATE_BYTES = 100_000_000_000
_TITLE = re.compile("^pretty_name: .*", re.MULTILINE)
_REPOSITORY = re.compile(r"\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?", re.ASCII)


def push(
    name: str,
    repository: str,
    root: StrPath | None = None,
    *,
    public: bool = False,
    configs: Sequence[str] = (),
) -> list[SplitRows]:
    """Upload the shards that the repository lacks, then switch its card to them and drop the old ones."""
    if not _REPOSITORY.fullmatch(repository) or "--" in repository or ".." in repository:
        raise InputError(f"{repository!r} is not a repository name. Write it as OWNER/NAME.")
    local = open_even_if_absent(name, root)
    if not local.dataset.licence:
        notify(f"No licence is known for {local.dataset.title}'s images, so only its metadata is pushed.")
        if not local.dataset.is_published:
            notify(f'To push the images, write licence = "SPDX-ID" in {local.root / DESCRIPTION_NAME}.')
        configs = [METADATA.name]
    tables = make_tables(local, configs)
    shards = plan_shards(tables, embedded=True)
    with exclusive(workshop := home() / "cache" / "push" / repository):
        remote = _Repository(repository, workshop)
        existing = remote.prepare(public, text := card_for(tables, True, repository))
        stale = superseded(existing, shards, repository)
        missing = [shard for shard in shards if shard.name not in existing]
        notify(_describe_size(shards, missing, repository, public))
        with progress_bar("Uploading", _image_bytes(missing), in_bytes=True) as advance:
            for first in range(0, len(missing), _SHARDS_PER_COMMIT):
                uploaded = []
                for shard in missing[first : first + _SHARDS_PER_COMMIT]:
                    uploaded.append(remote.upload(shard))
                    advance(shard.image_bytes)
                remote.commit(uploaded, f"Add {counted(len(uploaded), 'shard')}")
        card = CommitOperationAdd(CARD_NAME, CARD.seal(text).encode())
        remote.commit([card, *map(CommitOperationDelete, stale)], "Update the dataset card")
        old = remote.read(BENCHMARK_NAME) if BENCHMARK_NAME in existing else None
        if benchmark := new_benchmark(tables, old, repository):
            # The Hub checks this file against its list of frameworks, and that must not cost the dataset.
            try:
                remote.commit([CommitOperationAdd(BENCHMARK_NAME, benchmark)], "Name the benchmark's tasks")
            except HubError as error:
                notify(f"The dataset is pushed, but not its {BENCHMARK_NAME}. {error}")
    return tables


def _image_bytes(shards: Sequence[Shard]) -> int:
    return sum(shard.image_bytes for shard in shards)


def _describe_size(shards: Sequence[Shard], missing: Sequence[Shard], repository: str, public: bool) -> str:
    total = _image_bytes(shards)
    size = (
        f"Sending {len(missing):,} of {counted(len(shards), 'shard')} to {repository}: "
        f"{filesize.decimal(_image_bytes(missing))} of {filesize.decimal(total)} of images."
    )
    if public or total <= _FREE_PRIVATE_BYTES:
        return size
    return (
        f"{size} A free account has {filesize.decimal(_FREE_PRIVATE_BYTES)} of private storage. "
        "`config=NAME` sends less, and `public=True` does not count against it."
    )


class _Repository:
    def __init__(self, name: str, workshop: Path) -> None:
        self._api, self._name, self._workshop = HfApi(), name, workshop

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return with_retries(
            self._name, partial(method, self._name, *arguments, repo_type="dataset", **options)
        )

    def prepare(self, public: bool, new_card: str) -> list[str]:
        """Create the repository if need be, make sure that pushing to it does no harm, and list it."""
        self._call(self._api.create_repo, private=not public, exist_ok=True)
        if not public and not self._call(self._api.repo_info).private:
            raise InputError(
                f"{self._name} exists and is public. Pass `public=True` to push there, or name another."
            )
        existing = self._call(self._api.list_repo_files)
        if CARD_NAME in existing:
            card = self.read(CARD_NAME)
            if not CARD.is_unedited(card, new_card):
                raise InputError(
                    f"{self._name} has a card that was edited, or that rsbench did not write. Name another "
                    f"repository; or rename its {CARD_NAME}, push again, and copy your text back."
                )
            if _TITLE.findall(card.decode())[:1] != _TITLE.findall(new_card)[:1]:
                raise InputError(f"{self._name} holds another dataset. Name another repository.")
        return existing

    def read(self, name: str) -> bytes:
        with TemporaryDirectory() as folder:
            return Path(self._call(self._api.hf_hub_download, name, cache_dir=folder)).read_bytes()

    def upload(self, shard: Shard) -> CommitOperationAdd:
        check_free_space(self._workshop, shard.image_bytes)
        path = self._workshop / "shard.parquet"
        try:
            shard.write(path)
            operation = CommitOperationAdd(shard.name, path)
            self._call(self._api.preupload_lfs_files, [operation])
            # A file that the Hub keeps in git itself travels with the commit.
            if operation.path_or_fileobj:
                operation = CommitOperationAdd(shard.name, path.read_bytes())
        finally:
            path.unlink(missing_ok=True)
        return operation

    def commit(self, operations: Sequence[CommitOperationAdd | CommitOperationDelete], message: str) -> None:
        self._call(self._api.create_commit, operations, commit_message=message)
