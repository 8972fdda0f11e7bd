"""Files to tables, and tables to features, for Python and the command line alike."""
