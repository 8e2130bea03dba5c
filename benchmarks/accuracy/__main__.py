import logging
import sys

from benchmarks.accuracy import main

logging.disable(logging.WARNING)  # Each of the many fits would list the cells that it leaves out.
main(sys.argv[1:])
