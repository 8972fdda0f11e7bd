"""Write a problem's formula, for ``print`` and for notebooks."""

from pusolve.problems.statement import Statement
from pusolve.problems.terms import Notation, Term
from pusolve.rows import Rows


def write_formula(
    risks: tuple[Term, ...],
    statement: Statement,
    samples: dict[str, Rows],
    lam: float,
    fit_intercept: bool,
    latex: bool,
) -> str:
    """Return the objective as it was typed, the constraints, and what the symbols stand for."""

    def name(rows: Rows) -> str:
        return next(key for key, sample in samples.items() if rows.matches(sample))

    notation = Notation(latex, name)
    pick, penalty = notation.pick, statement.penalty
    risk = ", ".join(each.formula(notation) for each in risks)
    objective = risk if len(risks) == 1 else pick("max(", r"\max(") + risk + ")"
    written = penalty.formula(notation)
    if len(penalty.multiples) != 1 or penalty.constant or penalty.multiples[0][0] != 1:
        written = f"({written})"
    symbol, times = pick("λ", r"\lambda"), pick("·", r"\,")
    lines = [("minimise", f"{objective} + {symbol}{times}{written}")]
    if statement.constraints:
        constraints = (each.formula(notation) for each in statement.constraints)
        lines.append(("subject to", pick(", ", r",\ ").join(constraints)))
    facts = [pick("f = w·x", r"f = w \cdot x") + " + b" * fit_intercept, f"{symbol} = {lam:g}"]
    if count := statement.n_outputs:
        facts[0] = pick("fₖ = wₖ·x", r"f_k = w_k \cdot x") + pick(" + bₖ", " + b_k") * fit_intercept
        facts[0] += pick(f" for k = 1…{count}", rf"\text{{ for }} k = 1, \dots, {count}")
    for key, rows in samples.items():
        size = f"{rows.n_rows:,}" if rows.in_memory else "n"
        times = pick("×", r"\times")
        facts.append(key + pick(" is ", r"\text{ is }") + f"{size} {times} {rows.n_features:,}")
    lines.append(("where", pick(", ", r",\ ").join(facts)))
    if not latex:
        return "\n".join(f"{head:<12}{body}" for head, body in lines)
    rows_of_latex = r" \\ ".join(rf"&\text{{{head}}} && {body}" for head, body in lines)
    return rf"$$\begin{{aligned}} {rows_of_latex} \end{{aligned}}$$"
