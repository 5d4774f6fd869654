"""One run of a task: its call replayed as its caller, and what the way that it ends means."""

import time

import msgspec
from werkzeug.exceptions import HTTPException

from ..app_state import AppState
from ..background.callers import Credentials, SavedCall, SavedCaller
from ..methods import tools
from ..methods.dispatch import dispatch
from ..runtime.call import Call, Cancelled, ResultStream
from ..runtime.encryption import SecretKeys, decrypt
from ..runtime.error_handling import MASKED_MESSAGE
from ..runtime.input_required import InputRequired
from ..wire.codec import Json, drop_none, encode
from ..wire.errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError, ToolError
from ..wire.messages import replace_surrogates
from .store import Run, failure
from .tables import COMPLETED, FAILED, INPUT_REQUIRED, LABEL, QUEUED, Questions, Rounds

MAX_REPORTS = 32
MAX_MESSAGE_LENGTH = 1000
# With the default lease, the waits double from one second to a minute, and add up to seven.
MAX_FAILED_STARTS = 12


def run_task(app_state: AppState, run: Run, keys: SecretKeys) -> Json | None:
    """Run a claimed task until it ends or asks. Return its ending, or None if its lease is lost."""
    task = run.task
    if task.tool not in app_state.tools:
        return failure(f"The task cannot run: the server no longer has {task.tool!r}.")
    saved = decrypt(keys, LABEL + task.id, run.call, SavedCall)
    credentials = decrypt(keys, LABEL + task.id, task.credentials, Credentials)
    if saved is None or credentials is None:
        return failure(
            "The task cannot run: it was stored under another SECRET_KEY. Give every worker the "
            "same one, and keep an old one in SECRET_KEY_FALLBACKS."
        )
    return TaskCaller(app_state, saved, credentials, run).find_ending()


class TaskCaller(SavedCaller):
    """The other end of a run, which is the task's row."""

    _began = False
    _asked: InputRequired | None = None
    # Whether something broke ahead of the handler, and did not just refuse.
    _broke = False

    def __init__(
        self, app_state: AppState, saved: SavedCall, credentials: Credentials, run: Run
    ) -> None:
        super().__init__(app_state, saved, credentials)
        self.task_id = run.id
        self._run = run
        self._rounds = msgspec.json.decode(run.rounds, type=Rounds)
        if run.reports:
            self.last_progress = run.reports[-1]["progress"]

    def poll_disconnect(self) -> bool:
        return self._run.is_lost()

    def send_progress(
        self, token: str | int | None, progress: float, total: float | None, message: str | None
    ) -> None:
        message = message and message[:MAX_MESSAGE_LENGTH]
        report = drop_none({"progress": progress, "total": total, "message": message})
        self._run.reports = [*self._run.reports[1 - MAX_REPORTS :], report]

    def find_ending(self) -> Json | None:
        """Run the task, and return how that leaves it."""
        try:
            result = self.run(self._run.task.owner, lambda call: dispatch(call, self._serve))
        except Cancelled:
            return None
        except ProtocolError as error:
            return self._failed(error)
        if signal := self._asked:
            rounds = self._rounds
            rounds.state.pending, rounds.responses, rounds.failed_starts = signal.pending, {}, 0
            questions = Questions(rounds.rename(signal.requests), len(rounds.state.answers))
            asked = {"questions": encode(questions), "rounds": encode(rounds)}
            return {"state": INPUT_REQUIRED, **asked}
        if self._broke and (ending := self._put_back()):
            return ending
        return {"state": COMPLETED, "result": encode({**result, "resultType": "complete"})}

    def _serve(self, call: Call) -> ResultStream:
        call.params.pop("requestState", None)
        call.params["inputResponses"] = self._rounds.responses
        call.request_state = self._rounds.state
        call.before_handler = lambda: setattr(self, "_began", True)
        try:
            result = yield from tools.call_tool(call)
        except InputRequired as signal:
            self._asked = signal
            return {}
        except ProtocolError:
            if call.guard_raised and not self._began:
                raise ProtocolError(INTERNAL_ERROR, MASKED_MESSAGE) from None
            raise
        refused = isinstance(call.context.failure, ToolError | HTTPException)
        self._broke = not self._began and (call.guard_raised or not refused)
        return result

    def _failed(self, error: ProtocolError) -> Json:
        message = replace_surrogates(error.message).strip()
        if self._began:
            fields = drop_none({"code": error.code, "message": message, "data": error.data})
            return {"state": FAILED, "error": encode(fields)}
        status = getattr(error, "status", 500 if error.code == INTERNAL_ERROR else 400)
        if (status == 429 or status >= 500) and (ending := self._put_back(always=status == 503)):
            return ending
        if status in (401, 403):
            cause = f"its caller's credentials no longer pass. {message}"
        elif error.code == INVALID_PARAMS:
            cause = f"its caller may no longer use {self._run.task.tool!r}."
        else:
            cause = f"the app refused its request. {message}"
        return failure(f"The task cannot run: {cause}", error.code)

    def _put_back(self, always: bool = False) -> Json | None:
        """Queue the task again with the time that it had left, unless it has had its tries."""
        rounds = msgspec.json.decode(self._run.rounds, type=Rounds)
        tries, rounds.failed_starts = rounds.failed_starts, rounds.failed_starts + 1
        if tries >= MAX_FAILED_STARTS and not always:
            return None
        offer_at = time.time() + self._run.seconds * min(2**tries, 60) / 30
        times = {"offer_at": offer_at, "expires_at": self._run.task.expires_at}
        return {"state": QUEUED, **times, "rounds": encode(rounds)}
