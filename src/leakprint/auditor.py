"""`Auditor`: an audit whose calls the user makes, perhaps in other processes and days apart."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from leakprint.auditing import explained
from leakprint.claims import Claim
from leakprint.engine.options import Options
from leakprint.engine.session import Session
from leakprint.errors import UsageError, flag
from leakprint.referee.layout import Layout
from leakprint.result import Result
from leakprint.runners.base import raised
from leakprint.runners.identity import origin
from leakprint.scoring.outputs import Outputs, plain
from leakprint.storage.checkpoint import Checkpoint
from leakprint.storage.files import StrPath
from leakprint.storage.saving import reading
from leakprint.strategies.base import Attack
from leakprint.tasks.base import Task


class Auditor:
    """Hands out one input at a time with `ask`, and takes the mechanism's output for it with `tell`.

    With a `checkpoint`, any `Auditor` of the same task, claim and file can go on from another. The options
    are those of `audit`, but an explanation can use only the calls already told.

    Call the mechanism once for each input, with fresh noise, and tell whatever comes: leakprint cannot see
    a run that is repeated until it looks good, nor a change of the code.

    >>> import leakprint as lp
    >>> auditor = Auditor(lp.Canaries(1000), lp.DP(1.0), rng=0)
    >>> included = auditor.ask()
    >>> auditor.tell(included + np.random.default_rng(0).normal(0, 0.1, 1000)).refuted
    True
    """

    def __init__(
        self,
        task: Task,
        claim: Claim,
        checkpoint: StrPath | None = None,
        *,
        max_calls: int = 10_000,
        confidence: float = 0.999,
        until: Literal["refuted", "exhausted"] = "refuted",
        attacks: Iterable[str | Attack] | str | Attack | None = None,
        floats: bool = False,
        explain: bool = False,
        rng: Any = None,
    ) -> None:
        self._options = Options(task, claim, attacks, rng, max_calls, confidence, until, floats)
        self._explain, self._explanation = flag("explain", explain), dict[str, Any]()
        self._file = None if checkpoint is None else Checkpoint(checkpoint, self._options.terms)
        self._live: Session | None = None
        self._left = b""  # the checkpoint's digest when this object last used it
        if self._file is not None:
            with self._file:  # refuse another audit's file now, and not after the first job
                pass

    @classmethod
    def resume(cls, checkpoint: StrPath, **options: Any) -> Self:
        """The auditor whose task, claim and options are in `checkpoint`."""
        with Checkpoint(checkpoint, {}) as file:
            if file.saved is None:
                raise UsageError(f"there is no audit in {file.name}; ask comes first, and starts one")
            terms = file.saved.evidence.terms
        return cls(checkpoint=checkpoint, **terms | options)

    def ask(self) -> Any:
        """The next input. If the last one has had no output, its bets are first taken as lost."""
        with self._session() as session:
            if session.issued >= (most := session.settings.max_calls):
                raise UsageError(f"all {most:,} calls have been asked for; raise max_calls to go on")
            session.forfeit()
            wealth, inputs = session.referee.log_wealth, session.ask()
            if session.recorder is not None:
                session.recorder.pending = {
                    "attack": session.open[0].arm.attack.label,
                    "layout": _digest(inputs.layout),
                    "bits": np.packbits(inputs.bits),
                    "log_wealth": wealth,
                }
                session.save(session.referee.forfeited(), last=False)
            return next(iter(inputs))

    def tell(self, output: Any) -> Result:
        """Take the output for the last input, or the exception that it raised, and return the result so far.

        While the calls have too little power, the result has its bound and `finished` is False.
        """
        failed = isinstance(output, BaseException)
        output = raised(output) if failed else self._options.task.told(output)
        with self._session() as session:
            recorder = session.recorder
            if not session.open and (recorder is None or recorder.pending is None):
                raise UsageError("tell must follow ask: no input is waiting for its output")
            if session.open or self._reopened(session):
                view = session.referee.space.view(session.open[0].arm.admitted.layout)
                session.tell(Outputs([plain(view(output) if view else output)]))
            if recorder is not None:
                recorder.pending = None
            session.save(session.referee.log_wealth, last=True)
            return self._result(session)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        """The audit as it stands, with its file locked. It is read anew if anyone else has used the file."""
        if self._file is None:
            self._live = self._live or self._new_session()
            yield self._live
            return
        with self._file as file:
            if self._live is None or self._left != _file_digest(file.path):
                self._live = self._new_session()
            self._left = b""  # after an error, the file is what counts
            yield self._live
            self._left = _file_digest(file.path)

    def _new_session(self) -> Session:
        session = self._options.session(self._file)
        session.search.most = 1
        session.require_open()
        return session

    def _reopened(self, session: Session) -> bool:
        """Open again the round that another process asked for. Returns whether its attack is still the same.

        If not, as after an upgrade, the call is one on which nothing was staked.
        """
        assert self._file is not None
        pending = self._file.saved and self._file.saved.evidence.pending
        assert pending is not None
        with reading(self._file.name):
            session.referee.log_wealth = pending["log_wealth"]
            label, digest, bits = pending["attack"], pending["layout"], np.unpackbits(pending["bits"])
        entry = session.portfolio.entries.get(label)
        arm = None if entry is None else session.portfolio.plant(entry)
        if arm is None or arm.chooses or _digest(arm.admitted.layout) != digest:
            return False
        session.state.calls -= 1  # the file counts it already
        session.reopen(arm, bits[: arm.slots].reshape(1, -1) > 0)
        return True

    def _result(self, session: Session) -> Result:
        result = replace(session.so_far(), **origin(None))
        if self._explain and result.refuted and not self._explanation:
            result = explained(result, session, None, True)
            self._explanation = {
                name: getattr(result, name) for name in ("witness", "diagnosis", "unexplained")
            }
        return replace(explained(result, session, None, False), **self._explanation)


def _digest(layout: Layout) -> str:
    parts = (layout.values, layout.zero, layout.one, layout.slots)
    return hashlib.sha256(b"".join(part.astype("<f8").tobytes() for part in parts)).hexdigest()


def _file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes() if path.exists() else b"").digest()
