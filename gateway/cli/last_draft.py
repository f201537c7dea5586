"""Remembers which draft `ordergate say` last printed, so that a "yes" in a later run confirms no other."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import click

_NO_DRAFT = "none"
_MOST_KEPT = 200


class LastDraft:
    """The id of a conversation's last printed draft, kept in a file. `draft` is None if there is no file yet."""

    def __init__(self, url: str, account: str, conversation: str | None) -> None:
        self._folder = Path(click.get_app_dir("ordergate"), "shown")
        self._key = url.rstrip("/"), account
        self.conversation = conversation
        self.draft: str | None = None
        with suppress(OSError):
            self.draft = self._file().read_text("ascii", "ignore").strip() or _NO_DRAFT

    def save(self, conversation: str | None, draft: str | None) -> None:
        if conversation is None:
            return
        self.conversation, self.draft = conversation, draft or _NO_DRAFT
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file().write_text(self.draft)
        except OSError as error:
            click.echo(f'A "yes" in a later run cannot be held to what was shown here: {error}', err=True)
        # Another run may be pruning too.
        with suppress(OSError):
            for old in sorted(self._folder.iterdir(), key=lambda it: it.stat().st_mtime)[:-_MOST_KEPT]:
                old.unlink()

    def _file(self) -> Path:
        return self._folder / sha256(json.dumps([*self._key, self.conversation]).encode()).hexdigest()
