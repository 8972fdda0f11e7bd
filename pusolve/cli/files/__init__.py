"""Reading and writing the files that people have."""
