"""A crash leaves users' text in the folder for temporary files only until the next import."""

import itertools
import signal
from pathlib import Path

from support import mishaps


def abandon_a_folder(child):
    process = child(mishaps.use_a_scratch_folder, signal.pause)
    process.wait_to_say("using")
    process.kill()


def test_a_kill_at_any_step_of_making_or_clearing_leaves_nothing_for_good(child, tmp_path):
    for step in itertools.count():
        abandon_a_folder(child)
        ending = child(mishaps.killed_at_file_step, step, mishaps.use_a_scratch_folder).wait()
        if ending == 0:
            break
        assert ending == -signal.SIGKILL
        assert child(mishaps.use_a_scratch_folder).wait() == 0
        assert list(tmp_path.glob("tmp/*")) == [], f"after a kill at step {step}"
    assert step > 10


def test_a_folder_in_use_is_left_alone(child):
    folder = child(mishaps.use_a_scratch_folder, signal.pause).wait_to_say(r"using (\S+)\n")[1]
    assert child(mishaps.use_a_scratch_folder).wait() == 0
    assert Path(folder, "rows").read_text() == "A user's text"
    assert Path(folder).stat().st_mode & 0o077 == 0
