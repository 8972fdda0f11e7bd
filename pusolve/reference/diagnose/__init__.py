"""Judge other code: its answers, and its objective and gradient."""
