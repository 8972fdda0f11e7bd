"""What a command says: results on standard output; notes, errors and progress on standard error."""

import json
import math
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Characters with which text could move, colour or hide output, and those that XML cannot hold.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out the control characters."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _plain(value: Any) -> Any:
    """Convert to what strict JSON can hold, which excludes NaN and infinity."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return value if value is None or isinstance(value, str | int) else str(value)


def aligned(rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in rows)


class Console:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.notes: list[str] = []
        self._bar: Any = None

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(printable(text), file=sys.stderr)
        else:
            print(printable(text), file=sys.stderr)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.say(f"note: {text}")

    def result(self, text: str, data: dict[str, Any]) -> None:
        if self.as_json:
            notes = [*self.notes, *data.get("notes", ())]
            print(json.dumps(_plain({**data, "notes": notes}), indent=2))
        elif text:
            print(printable(text))

    def error(self, text: str, code: int) -> None:
        self.say(f"pusolve: error: {text}")
        self.result("", {"error": text, "exit_code": code})

    def detail(self, text: str) -> None:
        """Add to what ``working`` shows."""
        if self._bar is not None:
            self._bar.set_postfix_str(printable(" ".join(text.split())), refresh=False)

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        """Show on a terminal what is going on, and for how long."""
        if not sys.stderr.isatty() or self._bar is not None:
            yield
            return
        from tqdm import tqdm

        bar = tqdm(
            desc=printable(what), bar_format="[{elapsed}] {desc}{postfix}", leave=False, delay=0.5
        )
        done = threading.Event()

        def tick() -> None:
            # Reading a file and a backend's solve report nothing, so a thread moves the clock.
            while not done.wait(0.25):
                bar.update()

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        self._bar = bar
        try:
            yield
        finally:
            done.set()
            clock.join()
            bar.clear()
            bar.close()
            self._bar = None
