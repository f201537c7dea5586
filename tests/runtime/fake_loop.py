"""An event loop with no I/O. Instead of waiting for the next timer, it moves its clock there.

asyncio's own loop, with a fake selector, took a fifth of a history's time.
"""

import asyncio
import logging
from collections import deque
from contextvars import copy_context
from heapq import heappop, heappush
from itertools import count


class _Call:
    __slots__ = ("args", "callback", "context")

    def __init__(self, callback, args, context):
        self.callback, self.args, self.context = callback, args, copy_context() if context is None else context

    def cancel(self):
        self.callback = None


class FakeLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now, self._ready, self._timers, self._numbers = 0.0, deque(), [], count()

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(call := _Call(callback, args, context))
        return call

    def call_later(self, delay, callback, *args, context=None):
        heappush(self._timers, (self.now + delay, next(self._numbers), call := _Call(callback, args, context)))
        return call

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self.now, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def run_in_executor(self, executor, work, *args):
        """At once, since fake time would run on while a thread worked."""
        future = self.create_future()
        future.set_result(work(*args))
        return future

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        logging.getLogger("asyncio").error(context["message"], exc_info=context.get("exception"))

    def run(self, main):
        """Like `asyncio.run`."""
        asyncio._set_running_loop(self)
        try:
            self._run_until(task := self.create_task(main))
            return task.result()
        finally:
            while left := asyncio.all_tasks(self):
                for it in left:
                    it.cancel()
                self._run_until(asyncio.gather(*left, return_exceptions=True))
            asyncio._set_running_loop(None)

    def _run_until(self, future):
        ready, timers = self._ready, self._timers
        while not future.done():
            if ready:
                call = ready.popleft()
            else:
                assert timers, "every task waits, and nothing will wake one"
                when, _, call = heappop(timers)
                if call.callback and when > self.now:
                    self.now = when
            if call.callback:
                call.context.run(call.callback, *call.args)
