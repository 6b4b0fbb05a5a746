"""The same in PyTorch Lightning.

python examples/lightning_module.py rsbench-demo/training-photographs rsbench-demo/data
"""

import sys
from typing import Any

import lightning
import torch
from tiny_net import TinyNet
from torch.utils.data import DataLoader

import rsbench
from rsbench.baselines import Restorer


class Deblurring(lightning.LightningModule):
    def __init__(self, photographs: str) -> None:
        super().__init__()
        self.photographs = photographs
        self.network, self.official = TinyNet(), rsbench.ProtocolMetric("rsblur")
        # It pads a whole picture to the size that the network needs.
        self.restore = Restorer(self.network)

    def train_dataloader(self) -> DataLoader:
        crops = rsbench.CropDataset(root=self.photographs, crop=64)
        # A run that resumes from a checkpoint then carries on with new crops.
        crops.set_epoch(self.global_step)
        return DataLoader(crops, batch_size=8, num_workers=2)

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        return torch.nn.functional.l1_loss(self.network(batch["blur"]), batch["sharp"])

    def validation_step(self, batch: dict[str, Any]) -> None:
        self.official.update([self.restore(image) for image in batch["blur"]], batch["sharp"])

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.official.compute())
        self.official.reset()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1e-3)


def main(photographs: str, test_pairs: str, steps: str = "50") -> None:
    pairs = DataLoader(rsbench.load_dataset(test_pairs, split="test").with_format("torch"))
    trainer = lightning.Trainer(
        max_epochs=1,
        limit_train_batches=int(steps),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Deblurring(photographs), val_dataloaders=pairs)
    print({name: round(float(value), 4) for name, value in trainer.callback_metrics.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
