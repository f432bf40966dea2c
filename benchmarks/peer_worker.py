"""Time Ultralytics' YOLO26n. Runs in the peer's own environment and imports nothing of specks.

python peer_worker.py onnx|openvino|cuda IMAGE_FOLDER WORK_FOLDER
"""

import json
import os
import sys
import time
from pathlib import Path

SIZE, CLASSES = 640, 7
FORM, IMAGES, WORK = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(WORK), ORT_DISABLE_TELEMETRY="1")
os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
sys.modules["openvino_telemetry"] = None  # OpenVINO then takes a stub that sends nothing


def exported():
    """Export the network once. Its weights are random, which costs the same time, and it then finds no object."""
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    target = WORK / {"onnx": "yolo26n.onnx", "openvino": "yolo26n_openvino_model", "cuda": "yolo26n.pt"}[FORM]
    if not target.exists():
        network = DetectionModel("yolo26n.yaml", nc=CLASSES, verbose=False).train()
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1  # True statistics keep the values from fading into slow, denormal numbers.
        with torch.no_grad():
            network(torch.rand(2, 3, SIZE, SIZE))
            for layer in network.modules():
                if isinstance(layer, torch.nn.Conv2d) and layer.out_channels == CLASSES:
                    layer.weight *= 1e-4  # The scores stay at their low prior.
        torch.save({"model": network.eval(), "train_args": {"task": "detect"}}, WORK / "yolo26n.pt")
        if FORM != "cuda":
            YOLO(WORK / "yolo26n.pt").export(format=FORM, imgsz=SIZE)
    return YOLO(target, task="detect")


def main():
    import ultralytics

    ultralytics.settings.update(sync=False)
    model, images = exported(), sorted(IMAGES.iterdir())
    options = {"stream": True, "verbose": False} | ({"device": 0, "batch": 32} if FORM == "cuda" else {"device": "cpu"})
    warming = model.predict(str(IMAGES), **options)  # A stream makes imports of its own.
    assert not len(next(warming))
    warming.close()
    start = time.perf_counter()
    for result in model.predict(str(IMAGES), **options):
        result.boxes.data.tolist()
    ms = 1000 * (time.perf_counter() - start) / len(images)
    (WORK / "time.json").write_text(json.dumps({"ms": ms, "version": ultralytics.__version__}))


if __name__ == "__main__":
    main()
