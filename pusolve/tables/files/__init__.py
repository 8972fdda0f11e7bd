"""The file formats. ``read.open_source`` and ``write.write_table`` choose among them."""
