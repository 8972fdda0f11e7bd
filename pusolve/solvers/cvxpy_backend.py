"""Solve a problem's cvxpy program with one of cvxpy's backends."""


def installed_backends() -> list[str]:
    """Return the lower-case names of the installed backends, the most reliable first."""
    return []


class CvxpySolver:
    def __init__(self, backend: str, **options: object) -> None:
        self.name = f"cvxpy:{backend}"
