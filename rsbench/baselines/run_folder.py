"""A training run's folder: its checkpoints, its TensorBoard logs, and who may write there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsbench.baselines.checkpoints import STATE_NAME, WEIGHTS_NAME, RunInfo, read_run_info
from rsbench.baselines.recipe import RUNTIME_KEYS
from rsbench.errors import InputError
from rsbench.loaders import LocalDataset
from rsbench.loaders.discovery import top_folders
from rsbench.outputs import check_output_folder, exclusive, write_atomic

_RECIPE_NAME = "rsbench-run.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def state_path(self) -> Path:
        return self.path / STATE_NAME

    def earlier_run(self) -> RunInfo | None:
        return read_run_info(self.state_path)

    def check(self, info: RunInfo, local: LocalDataset) -> None:
        """Refuse to write over anything but the very same run."""
        for top in top_folders(local.dataset, local.root):
            check_output_folder(self.path, _RECIPE_NAME, top)
        earlier = self.earlier_run() or read_run_info(self.path / WEIGHTS_NAME)
        if earlier is None:
            return
        changed = [
            key
            for key in earlier.recipe
            if key not in RUNTIME_KEYS and earlier.recipe[key] != info.recipe.get(key)
        ]
        changed += ["training data"] * (earlier.data_digest != info.data_digest)
        if changed:
            raise InputError(
                f"{self.path} holds a run with another {', '.join(changed)}. Repeat its command to resume, "
                "or give --out a new folder; --set init=RUN_DIR starts from its weights."
            )

    @contextmanager
    def writing(self, info: RunInfo) -> Iterator[Any]:
        """Hold the folder, and yield its TensorBoard writer."""
        from torch.utils.tensorboard import SummaryWriter

        with exclusive(self.path):
            write_atomic(self.path / _RECIPE_NAME, info.model_dump_json(indent=2, exclude={"step"}) + "\n")
            # Steps after the checkpoint are about to be repeated, so their earlier records are hidden.
            with SummaryWriter(
                str(self.path / "logs"), purge_step=info.step + 1 if info.step else None
            ) as log:
                yield log
