"""One module for each command. Its ``run`` returns whether the command passed."""
