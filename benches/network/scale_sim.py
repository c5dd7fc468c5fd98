"""Times SCALE-Sim on a topology file, and prints the seconds. Runs in SCALE-Sim's own virtualenv."""

import sys
import tempfile
import time
from pathlib import Path

from scalesim.scale_sim import scalesim

# As many MACs as a q16, and as much memory as its OCM.
CONFIGURATION = """
[general]
run_name = q16
[run_presets]
InterfaceBandwidth = CALC
UseRamulatorTrace = False
[architecture_presets]
ArrayHeight = 64
ArrayWidth = 32
IfmapSramSzkB = 3072
FilterSramSzkB = 3072
OfmapSramSzkB = 2048
IfmapOffset = 0
FilterOffset = 10000000
OfmapOffset = 20000000
Dataflow = ws
ReadRequestBuffer = 32
WriteRequestBuffer = 32
[layout]
IfmapCustomLayout = False
IfmapSRAMBankBandwidth = 10
IfmapSRAMBankNum = 10
IfmapSRAMBankPort = 2
FilterCustomLayout = False
FilterSRAMBankBandwidth = 10
FilterSRAMBankNum = 10
FilterSRAMBankPort = 2
[sparsity]
SparsitySupport = False
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        configuration, layout = Path(scratch, "q16.cfg"), Path(scratch, "layout.csv")
        configuration.write_text(CONFIGURATION)
        layout.write_text("no custom layouts,\n")
        started = time.perf_counter()
        simulation = scalesim(
            save_disk_space=True,
            verbose=False,
            config=str(configuration),
            topology=sys.argv[1],
            layout=str(layout),
        )
        simulation.run_scale(top_path=scratch)
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
