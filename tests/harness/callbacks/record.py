"""Writes each task's result, and the time that it took, to the file that RECORD names."""

import json
import os
import time

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "record"

    def v2_playbook_on_task_start(self, task, is_conditional):
        self.started = time.perf_counter()

    def record(self, outcome, failed):
        seconds = time.perf_counter() - self.started
        result = outcome.result if hasattr(outcome, "result") else outcome._result
        with open(os.environ["RECORD"], "a") as file:
            print(json.dumps({**result, "failed": failed, "seconds": seconds}, default=str), file=file)

    def v2_runner_on_ok(self, result):
        self.record(result, False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record(result, True)

    def v2_runner_on_unreachable(self, result):
        self.record(result, True)
