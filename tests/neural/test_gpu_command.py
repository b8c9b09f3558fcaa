import subprocess
import sys
from pathlib import Path

COMMAND = Path(__file__).parents[2] / "benchmarks" / "gpu"
# The project's own packages must come from the checkout, so no .pth file is read (-S).
BARE = """
import runpy, sys

ALLOWED = {"torch", "torchgen", "typing_extensions", "numpy"}
OWN = {"auditor", "auditor_plugins", "benchmarks", "__main__"}

class Blocker:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in ALLOWED | OWN | sys.stdlib_module_names:
            if not name.startswith("_sysconfigdata"):
                raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Blocker())
sys.path += sys.argv[2:]
sys.argv[1:] = sys.argv[1], "--device", "cpu"
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_the_gpu_command_is_rehearsed_with_only_torch_and_numpy(tmp_path):
    packages = [each for each in sys.path if each.endswith("-packages")]
    command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", BARE, COMMAND, *packages]
    ended = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path)
    assert not ended.returncode, ended.stdout + ended.stderr
    assert "Last layer, cumulative, weighted" in ended.stdout and "missed" not in ended.stdout
