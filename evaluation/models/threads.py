"""Work in threads: the requests of backends that mostly wait, and reading files while a model loads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from threading import Thread
from typing import TypeVar

from evaluation.models.requests import Answer, Request, Unanswered
from evaluation.progress import Tick

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not delay the exit after an error or Ctrl-C."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def answer_in_threads(
    answer: Callable[[Request], Answer | Unanswered], requests: Sequence[Request], threads: int, tick: Tick
) -> list[Answer | Unanswered]:
    answers: dict[Request, Answer | Unanswered] = {}
    distinct = dict.fromkeys(requests)
    if threads == 1:  # in the caller's own thread, to which a function's database connection may be bound
        for request in distinct:
            answers[request] = answer(request)
            tick(len(answers) / len(distinct))
        return [answers[request] for request in requests]
    pool = ThreadPoolExecutor(threads)
    try:
        futures = {pool.submit(answer, request): request for request in distinct}
        for future in as_completed(futures):
            answers[futures[future]] = future.result()
            tick(len(answers) / len(distinct))
    finally:
        pool.shutdown(cancel_futures=True)  # requests in flight are paid for, so they finish and are stored
    return [answers[request] for request in requests]
