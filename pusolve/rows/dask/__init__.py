"""Rows that Dask holds. Dask is an extra, so this is imported only once Dask data has been met."""
