"""`python -m tests.sweep.hip TARGET...` runs the HIP programs and IREE models of the tests on gfx942 or gfx1100.

The suite runs each on one target only.
"""

import sys
import tempfile
from pathlib import Path

from tests.drivers.hip import test_programs as programs

if __name__ == "__main__":
    for target in sys.argv[1:] or programs.DEVICES:
        for test in (
            programs.test_the_runtime_gives_a_right_program_right_results,
            programs.test_faults_are_reported_at_their_lines_and_their_twins_are_clean,
            programs.test_models_are_right_through_irees_python_runtime,
        ):
            with tempfile.TemporaryDirectory() as folder:
                test(Path(folder), target)
            print(f"{target}: {test.__name__} passes", flush=True)
