"""The exit codes. This imports nothing, so that Ctrl-C has one before the imports are done."""

OK, FAILED, BAD_INPUT, BUG, INTERRUPTED, PIPE_CLOSED = 0, 1, 2, 3, 130, 141
