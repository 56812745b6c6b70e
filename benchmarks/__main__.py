import os
import pkgutil
import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
names = [
    module.name
    for module in pkgutil.iter_modules([str(folder)])
    if "\ndef main(" in (folder / f"{module.name}.py").read_text(encoding="utf-8")
]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(names)}.")

# These pin OpenBLAS to a slower kernel on some machines.
pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
environment = {key: value for key, value in os.environ.items() if key not in pinned}
failed = False
for name in sys.argv[1:] or names:
    print(f"\n## {name}\n", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    failed |= subprocess.run(command, env=environment, check=False).returncode != 0
sys.exit(failed)
