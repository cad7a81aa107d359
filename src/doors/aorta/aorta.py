#!/bin/sh
"true" '''\'
exec "$(dirname "$(readlink -f "$0")")/paceline" aorta "$@"
'''
# The command `aorta`. A shell runs the lines above. torchrun hands its target to Python, which takes those
# for a string and runs the lines below.
import os
import signal
import sys

# Python ignores these two, and a program would inherit that across exec.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
program: str = os.path.join(os.path.dirname(os.path.realpath(__file__)), "paceline")
os.execv(program, [program, "aorta", *sys.argv[1:]])
