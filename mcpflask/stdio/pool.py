"""A bounded pool, which a job leaves when all that it has left to do is wait."""

import queue
import threading
from collections.abc import Callable

# A job is given the function that takes it out of the pool.
Job = Callable[[Callable[[], None]], None]


class Pool:
    """Up to `size` threads. They are daemons, so that a hung call cannot keep the process."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished = 0

    @property
    def is_full(self) -> bool:
        """Whether a new job would have to queue."""
        return self._unfinished >= self._size

    def submit(self, job: Job) -> None:
        """Have `job` run as soon as a thread is free."""
        self._account(jobs=1, threads=0)
        self._jobs.put(job)

    def grow(self) -> None:
        """Ask again for the threads that the system refused."""
        self._account(jobs=0, threads=0)

    def close(self) -> None:
        """End the threads, once they have run what is queued."""
        for _ in range(self._size):
            self._jobs.put(None)

    def _account(self, jobs: int, threads: int) -> None:
        with self._lock:
            self._unfinished += jobs
            self._threads += threads
            while self._threads < min(self._unfinished, self._size):
                try:
                    threading.Thread(target=self._work, daemon=True).start()
                except RuntimeError:
                    # The job stays queued, for a thread that runs already or starts later.
                    break
                self._threads += 1

    def _work(self) -> None:
        member = True

        def leave() -> None:
            nonlocal member
            if member:
                member = False
                self._account(jobs=-1, threads=-1)

        while member and (job := self._jobs.get()):
            job(leave)
            del job
            if member:
                self._account(jobs=-1, threads=0)
