"""Dataset records, and the samples that a folder holds of each."""

from rsbench.loaders.dataset import Dataset, Sample, Split
from rsbench.loaders.locations import LocalDataset, open_dataset
from rsbench.loaders.records import DATASETS, get_dataset

__all__ = ["DATASETS", "Dataset", "LocalDataset", "Sample", "Split", "get_dataset", "open_dataset"]
