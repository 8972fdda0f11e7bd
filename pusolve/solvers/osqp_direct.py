"""Call OSQP directly, on our own matrices."""


class OSQPSolver:
    name = "osqp"

    def declines(self, problem: object) -> str | None:
        return "it is not written yet"
