"""A process that compiles kernels: it reads jobs from its input, and writes machine code.

Having Numba to itself, it replaces some of Numba's private parts, to leave out work that these
kernels do not need (front_end.py and back_end.py). That takes under half the time. Should it fail,
the parent compiles with Numba as it is.
"""

import gc
import os
import pickle
import sys


def serve() -> None:
    gc.disable()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from leanfit.compiled import back_end, front_end
    from leanfit.compiled.machine_code import build, machine

    back_end.install()
    front_end.install()
    while True:  # until the input ends
        source, stamp, signature = pickle.load(sys.stdin.buffer)
        if source.stamp != stamp:  # the files have changed since the parent imported them
            return
        pickle.dump((machine(), build(source, signature)), answers)
        answers.flush()
