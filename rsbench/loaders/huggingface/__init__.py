"""Datasets as the card and Parquet files that Hugging Face `datasets` loads."""
