"""A picture's file as the signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import sparse
from support import db, experiment, run

import csbench as cs

PIXELS = np.add.outer(3 * np.arange(32), 2 * np.arange(48)).astype(np.uint8)
PIXELS[8:20, 10:30] = 250


def of_picture(folder, algorithms=(), **keys):
    Image.fromarray(PIXELS).save(folder / "a.png")
    defaults = {"n": None, "prior": None, "rate": 1, "signals": "a.png", "folder": folder}
    return experiment(list(algorithms), **(defaults | keys))


@pytest.mark.parametrize("wavelet", ["haar", "db2", "none"])
@pytest.mark.parametrize("held", [sparse.eye_array, np.eye])
def test_the_matrix_measures_the_pixels_in_any_basis(tmp_path, wavelet, held):
    signals = {"file": "a.png", "wavelet": wavelet}
    instance = of_picture(
        tmp_path, signals=signals, matrix=held(32 * 48), gamma_db=np.inf
    ).instance()
    assert_allclose(instance.problem.y, PIXELS.ravel() / 255, atol=1e-7)
    assert_allclose(instance.problem.A.T @ instance.problem.y, instance.x, atol=1e-7)
    assert (np.mean(instance.x == 0) > 0.1) == (wavelet != "none")


def test_psnr_is_that_of_the_pixels(tmp_path):
    def trusts_the_measurements(problem):
        return problem.A.T @ problem.y

    keys = {
        "matrix": sparse.eye_array(32 * 48),
        "metrics": ["psnr"],
        "gamma_db": None,
        "snr_db": 20,
    }
    what = of_picture(tmp_path, [trusts_the_measurements], **keys)
    noisy = 255 * what.instance().problem.y.reshape(PIXELS.shape)
    assert run(what)["psnr"].iloc[0] == pytest.approx(db(255**2 / np.mean((noisy - PIXELS) ** 2)))
    assert db(np.mean(PIXELS**2.0) / np.mean((noisy - PIXELS) ** 2)) == pytest.approx(20, abs=0.4)


def test_one_picture_saved_in_other_ways_is_one_signal(tmp_path):
    Image.fromarray(PIXELS).convert("RGB").save(tmp_path / "b.BMP")
    Image.fromarray(PIXELS.astype(np.uint16) * 257).save(tmp_path / "c.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "d.png", exif=turned)
    black_ink = np.dstack([np.zeros_like(PIXELS), 255 - PIXELS])
    Image.fromarray(black_ink).save(tmp_path / "e.png")
    names = "a.png", "b.BMP", "c.png", "d.png", "e.png"
    assert len({of_picture(tmp_path, signals=name).settings[0].model.key for name in names}) == 1


def test_a_picture_that_cannot_be_used_says_why(tmp_path):
    Image.fromarray(PIXELS[:31]).save(tmp_path / "odd.png")
    (tmp_path / "text.png").write_text("no picture")
    Image.fromarray(PIXELS.astype("f4")).save(tmp_path / "floats.tif")
    Image.fromarray(PIXELS.astype("i4")).save(tmp_path / "integers.tif")
    page = Image.fromarray(PIXELS)
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    for name, cause in (
        ("floats.tif", "from 0 to 250"),
        ("integers.tif", "what is white"),
        ("pages.tif", "several pictures"),
        ("odd.png", "Give a size"),
        ("text.png", "Cannot read"),
        ("no.png", "No such"),
    ):
        with pytest.raises(cs.InputError, match=cause):
            of_picture(tmp_path, signals=name)
    assert of_picture(tmp_path, signals={"file": "odd.png", "size": 16}).instance().x.size == 256
