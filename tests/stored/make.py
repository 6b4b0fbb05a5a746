"""Store what this release writes, for later ones to open: `python -m tests.stored.make`.

Run it once for each release that changes a format. Every picture and score in these files is made up.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rsbench
from rsbench.common.images.files import write_image
from rsbench.scoring import Result
from rsbench.scoring.result import Sources
from tests.leaderboard.results import made_up_result
from tests.trees import texture

_SHORT = "--steps 2 --set crop=16 --set batch_size=2"
TRAINING = {
    "srn": f"--root blur {_SHORT} --set network.width=2 --set network.blocks=1 --set variant=full",
    "mimo-unet": f"--root blur {_SHORT} --set network.width=4 --set network.blocks=1",
    "ebokehnet-s": f"--root bokeh {_SHORT} --set network.width=2 --set network.middle_blocks=1",
}


def write_everything(folder):
    def run(command):
        subprocess.run([sys.executable, "-m", "rsbench", *command.split()], cwd=folder, check=True)

    for seed in range(2):
        write_image(folder / f"photographs/{seed}.png", texture(seed, 32, 32))
    write_image(folder / "cutouts/a.png", texture(2, 32, 32))
    write_image(folder / "cutouts/a.alpha.png", texture(3, 32, 32))
    run("synth images photographs --out blur")
    run("synth bokeh cutouts --backgrounds photographs --size 32x32 --out bokeh")
    for model, options in TRAINING.items():
        run(f"train {model} {options} --out runs/{model}")
        run(f"predict --weights runs/{model} --root {options.split()[1]} --out predictions/{model}")
    run("evaluate --preds predictions/srn --root blur --allow-trained --out result.json")
    Result.load(folder / "result.json").model_copy(update={"sources": Sources()}).save(folder / "result.json")
    run("data export synthetic --root blur --embed --out export")
    made_up_result(dataset="ebb").save(folder / "made-up.json")
    run("leaderboard submit made-up.json --name made-up")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_everything(Path(scratch))
        for pattern in ("runs/*/logs/*", "*/contact-sheet.png", "made-up.json", "**/.rsbench.lock"):
            for path in Path(scratch).glob(pattern):
                path.unlink()
        shutil.make_archive(str(Path(__file__).with_name(rsbench.__version__)), "zip", scratch)
