"""Letting many solvers share each pass over the data, though none knows of the others."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any


class Lockstep:
    """Tasks take turns, each on a thread that serves only as its stack.

    When all of them wait for an answer, one call of `serve` gives every answer.
    """

    def __init__(self, serve: Callable[[list[Any]], list[Any]]) -> None:
        self.serve, self.turn = serve, threading.Semaphore(0)  # The first turn is the creator's.
        self.n_awake, self.is_cancelled = 1, False
        self.waiting: list[tuple[Any, Future[Any]]] = []
        self.unanswered: list[tuple[Any, Future[Any]]] = []  # Ctrl-C can drop what was just taken from `due`.
        self.creator, self.due = threading.get_ident(), SimpleQueue[list[Any]]()

    def ask(self, request: Any) -> Any:
        if self.is_cancelled:
            raise CancelledError
        self.waiting.append((request, answer := Future[Any]()))
        return self._sleep_until(answer)

    def together(self, function: Callable[[Any], Any], items: Sequence[Any], most: int) -> list[Any]:
        """Results in the items' order, with at most so many under way at once."""
        if min(len(items), most) < 2:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        pending, failures, done = iter(range(len(items))), list[BaseException](), Future[None]()
        n_working = min(len(items), most)

        def work() -> None:
            nonlocal n_working
            self.turn.acquire()
            try:
                for index in pending:
                    if not failures:
                        results[index] = function(items[index])
            except BaseException as error:
                failures.append(error)
            n_working -= 1
            if n_working == 0:
                self.n_awake += 1
                done.set_result(None)
            self._end_turn()

        self.n_awake += n_working
        for _ in range(n_working):
            threading.Thread(target=copy_context().run, args=[work], name="minrisk", daemon=True).start()
        self._sleep_until(done)
        if failures:
            raise failures[0]
        return results

    def _sleep_until(self, answer: Future[Any]) -> Any:
        try:
            self._end_turn()
            if threading.get_ident() == self.creator:
                answer.add_done_callback(lambda _: self.due.put([]))
                while requests := self.due.get():
                    self._answer(requests)
            answer.exception()
            self.turn.acquire()
        except KeyboardInterrupt:
            self.is_cancelled = True
            self._refuse_due()
            raise
        return answer.result()

    def _end_turn(self) -> None:
        self.n_awake -= 1
        if self.n_awake == 0 and self.waiting:
            self.n_awake, self.unanswered, self.waiting = len(self.waiting), self.waiting, []
            self.due.put(self.unanswered)
            if self.is_cancelled:
                self._refuse_due()
        self.turn.release()

    def _refuse_due(self) -> None:
        """Nobody serves after Ctrl-C, and a task left waiting would hold its memory for good."""
        with suppress(IndexError):
            while True:
                with suppress(InvalidStateError):
                    self.unanswered.pop()[1].set_exception(CancelledError())

    def _answer(self, waiting: list[tuple[Any, Future[Any]]]) -> None:
        """On the creator's thread: it alone hears Ctrl-C, and Dask keeps a pool for each calling thread."""
        requests, answers = zip(*waiting)
        try:
            results = self.serve(list(requests))
        except BaseException as error:
            self.is_cancelled = not isinstance(error, Exception)
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, result in zip(answers, results):
                answer.set_result(result)
        waiting.clear()
