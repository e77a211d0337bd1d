import subprocess
import sys

import pytest

import howdah

from helpers.inputs import RATINGS

SCRIPT = """
import os, signal
import howdah
from howdah import Model, load

def run_in_child(*calls):
    if not os.fork():
        signal.alarm(100)
        for call in calls:
            try:
                print(len(call()), flush=True)
            except howdah.HowdahError as error:
                print(error, flush=True)
        os._exit(0)
    os.wait()

print(Model.__name__, load.__name__, flush=True)
run_in_child(lambda: load("model").recommend(users=[1]))
model = load("model")
run_in_child(
    lambda: model.recommend(users=[1]),
    lambda: model.similar([1]),
    lambda: model.history(1),
    lambda: model.save("copy"),
    lambda: load("model"),
)
print(len(model.recommend(users=[1])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's thread names")
def test_forked_child_works_after_an_import_and_fails_at_once_after_a_load():
    howdah.fit(RATINGS).save("model")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    _, first_child, *errors, parent = output.splitlines()
    assert (first_child, parent) == ("10", "10")
    assert ["without --preload" in error for error in errors] == [True] * 5
