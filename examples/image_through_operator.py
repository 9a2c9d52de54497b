"""A 256 x 256 picture through your own operator, scored by PSNR. It needs the `signals` extra."""

import numpy as np
import pywt
from PIL import Image
from scipy import fft
from scipy.sparse.linalg import LinearOperator

import csbench as cs


def single_pixel_camera(m, n, rng):
    """Random signs on the pixels, and then m coefficients of their DCT."""
    signs, kept = rng.choice([-1.0, 1.0], n), rng.permutation(n)[:m]

    def measure(pixels):
        return fft.dct(signs * pixels.ravel(), norm="ortho")[kept]

    def transpose(measurements):
        spectrum = np.zeros(n)
        spectrum[kept] = measurements.ravel()
        return signs * fft.idct(spectrum, norm="ortho")

    return LinearOperator((m, n), measure, transpose, dtype=float)


Image.fromarray(pywt.data.camera()).save("camera.png")  # by Lav Varshney, CC0

experiment = cs.Experiment(
    signals={"file": "camera.png", "size": 256},  # the unknowns are its wavelet coefficients
    matrix=single_pixel_camera,
    rate=[0.25, 0.5],
    snr_db=30,
    trials=2,
    metrics=["psnr"],
    algorithms=["gamp", "lasso", "lmmse"],
)
results = cs.run(experiment, out="runs/image")

print(cs.leaderboard(results, metric="psnr", by="rate")[["rate", "algorithm", "psnr"]])
