"""``python -m pusolve``."""

from pusolve.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
