"""Folders of Parquet files, which Dask works through a piece at a time."""
