"""Train, run and time Ultralytics. Runs in the peer's own environment and imports nothing of specks.

python peer_worker.py train yolov8n DATA_YAML MINUTES OUT
python peer_worker.py time WEIGHTS onnx|openvino IMAGE_FOLDER OUT
"""

import json
import os
import sys
import time
from pathlib import Path

CORES = os.cpu_count()
TRAIN_SIZE = 416  # at its default of 640 a CPU gets through too few epochs
PREDICT_SIZE = 640

os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_CONFIG_DIR=sys.argv[-1],
    ORT_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS=str(CORES),
)
sys.modules["openvino_telemetry"] = None  # OpenVINO then takes a stub that sends nothing


def load(weights):
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    return YOLO(weights, task="detect")


def train(name, data, minutes, out):
    import torch

    model = load(f"{name}.yaml")
    # Ultralytics leaves one core free by default. It gets all of them, as specks does.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(CORES))
    wall, cpu = time.perf_counter(), time.process_time()
    model.train(
        data=data, time=float(minutes) / 60, imgsz=TRAIN_SIZE, device="cpu", cache="ram", pretrained=False,
        val=False, plots=False, amp=False, seed=0, project=out, name="run", exist_ok=True,
    )  # fmt: skip
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    rows = []
    for image in sorted((Path(data).parent / "images" / "test").iterdir()):
        found = model.predict(str(image), imgsz=TRAIN_SIZE, conf=0.001, verbose=False)[0]
        rows += [[image.name, found.names[int(c)], s, *box] for *box, s, c in found.boxes.data.tolist()]
    import ultralytics

    record = {"seconds": wall, "cpu_seconds": cpu, "version": ultralytics.__version__, "rows": rows}
    (Path(out) / "found.json").write_text(json.dumps(record))


def time_exported(weights, form, folder, out):
    model = load(str(load(weights).export(format=form, imgsz=PREDICT_SIZE)))
    images = sorted(Path(folder).iterdir())
    model.predict(str(images[0]), verbose=False)
    start = time.perf_counter()
    for result in model.predict(folder, stream=True, verbose=False):
        result.boxes.data.tolist()
    (Path(out) / "time.json").write_text(json.dumps({"ms": 1000 * (time.perf_counter() - start) / len(images)}))


if __name__ == "__main__":
    Path(sys.argv[-1]).mkdir(parents=True, exist_ok=True)
    {"train": train, "time": time_exported}[sys.argv[1]](*sys.argv[2:])
