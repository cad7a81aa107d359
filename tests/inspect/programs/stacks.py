"""Puts threads into the places that the argument names. Tests find lines by their comments."""

import asyncio
import ctypes
import os
import sys
import threading
import time

FOREVER = 3600
arrived = threading.Semaphore(0)


def say(word):
    os.write(1, b"%s\n" % str(word).encode())


def start(*functions):
    for function in functions:
        threading.Thread(target=function, daemon=True).start()


def rest():
    arrived.release()
    time.sleep(FOREVER)  # rests


def größe_数据_𠀀():
    rest()


def generate():
    yield größe_数据_𠀀()


def consume():
    for _ in generate():
        pass


async def fetch():
    rest()


async def serve():
    await fetch()


class Loader:
    def __init__(self):
        try:
            raise ValueError
        except ValueError:
            self.items = [
                rest()
                for _ in range(2)
            ]


def build():
    # The interpreter specialises the call after some rounds.
    class Quick:
        def __init__(self, last):
            if last:
                Loader()
    for index in range(200):
        Quick(index == 199)


def recurse(depth=200):
    return recurse(depth - 1) if depth else rest()


def far_down():
    exec(compile("\n" * 5000 + "rest()", "далеко.py", "exec"))


def hold_gil(word):
    libc = ctypes.PyDLL(None)
    line = b"%s\n" % str(word).encode()
    libc.write(1, line, len(line)), libc.pause()  # holds the GIL


def nap():
    time.sleep(0.01)


def count_steps():
    for _ in range(10**6):
        nap()


def poll(batches):
    for _ in batches:
        for _ in range(3):
            nap()


def stay():
    for _ in range(2):
        for _ in range(2):
            for _ in range(2):
                pass
    batches = iter(range(10**6))
    for _ in batches:
        poll(batches)  # stays


def left_leaf(count):
    for _ in range(count):
        pass


def right_leaf(count):
    for _ in range(count):
        yield


def left(count):
    left_leaf(count)


def right(count):
    for _ in right_leaf(count):
        pass


def race():
    while True:
        for count in (0, 1, 10, 100, 50000):
            for _ in range(50010 // (count + 10)):
                left(count)  # goes left
                right(count)  # goes right


way = sys.argv[1]
if way == "threads":
    places = [consume, lambda: asyncio.run(serve()), build, recurse, far_down]
    start(*places)
    for _ in places:
        arrived.acquire()
    while sum(frame.f_code is rest.__code__ for frame in sys._current_frames().values()) < len(places):
        nap()
    hold_gil("ready")
elif way == "fork":
    def fork():
        if os.fork() == 0:
            ctypes.CDLL(None).prctl(1, 9)  # The child dies with its parent.
            start(consume)
            arrived.acquire()
            hold_gil(os.getpid())
        rest()
    start(fork)
    rest()
elif way == "subinterpreter":
    import _testcapi
    _testcapi.run_in_subinterp("import os, time\nos.write(1, b'ready\\n'); time.sleep(3600)")  # enters
elif way == "loops":
    start(count_steps, stay)
    with open(os.devnull):
        say("ready")
        for _ in enumerate([None] * 10**6):
            nap()
elif way == "race":
    say("ready")
    race()
