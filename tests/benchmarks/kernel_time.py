"""The processor time that a call spends in compiled kernels. No tuning of Python can take that away."""

import time
from unittest.mock import patch

from m3lake.jit.dispatchers import Kernel
from m3lake.runners.threads import available_cores


def seconds_in_kernels(call, *, only_without_the_gil=False):
    """Summed over all threads."""
    spent, run = [], Kernel.__call__

    def timed(kernel, *arguments):
        started = time.thread_time()
        result = run(kernel, *arguments)
        if kernel.targetoptions.get("nogil") or not only_without_the_gil:
            spent.append(time.thread_time() - started)
        return result

    with patch.object(Kernel, "__call__", timed):
        call()
    return sum(spent)


def least_seconds(call):
    """Of its kernels alone, if they were spread evenly over all cores."""
    return seconds_in_kernels(call) / available_cores()
