"""What a command says: results on standard output; notes, errors and progress on standard error."""

import json
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pusolve.cli.terminal import printable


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

    def _say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(printable(text), file=sys.stderr)
        else:
            print(printable(text), file=sys.stderr)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self._say(f"note: {text}")

    def result(self, text: str, data: dict[str, Any]) -> None:
        if self.as_json:
            notes = [*self.notes, *data.get("notes", ())]
            print(json.dumps(_plain({**data, "notes": notes}), indent=2))
        elif text:
            print(printable(text))

    def error(self, text: str, code: int) -> int:
        self._say(f"pusolve: error: {text}")
        self.result("", {"error": text, "exit_code": code})
        return code

    @contextmanager
    def working(self, what: str) -> Iterator[Callable[[str], None]]:
        """Show on a terminal what is going on, and for how long. Yields a callable for details."""
        if not sys.stderr.isatty() or self._bar is not None:
            yield lambda detail: None
            return
        from tqdm import tqdm

        bar = tqdm(desc=printable(what), bar_format="[{elapsed}] {desc}", leave=False, delay=0.5)
        done = threading.Event()

        def tick() -> None:
            # Reading a file and a backend's solve report nothing, so a thread moves the clock.
            while not done.wait(0.25):
                bar.update()

        def detail(text: str) -> None:
            bar.set_description_str(printable(" ".join(f"{what}: {text}".split())), refresh=False)

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        self._bar = bar
        try:
            yield detail
        finally:
            done.set()
            clock.join()
            bar.clear()
            bar.close()
            self._bar = None
