import numpy as np

from mscl_jax.data.augmentation import AugmentConfig, augment
from tests.helpers import make_trainer, microbatch, unpacked

TEXT = "Mixed CASE text, " * 20


def draws(config, text=TEXT):
    rng = np.random.default_rng(0)
    return [augment(text, config, rng) for _ in range(1000)]


def test_crops_are_substrings_of_every_length_from_the_minimum():
    crops = [text for text in draws(AugmentConfig(0.5, min_crop=10)) if text != TEXT]
    lengths = sorted(map(len, crops))
    assert 430 < len(crops) < 570
    assert all(crop in TEXT for crop in crops)
    assert lengths[0] == 10
    assert 45 < np.median(lengths) < 75  # The geometric mean of 10 and 340 is 58.
    assert set(draws(AugmentConfig(1.0, min_crop=10), "short")) == {"short"}


def test_case_changes():
    texts = draws(AugmentConfig(case_probability=0.3))
    assert set(texts) == {TEXT, TEXT.lower(), TEXT.upper(), TEXT.title()}
    assert 640 < texts.count(TEXT) < 760


def test_augmented_texts_keep_their_rows_on_any_number_of_devices(encoder_flags):
    def texts(settings, devices):
        flags = encoder_flags["byte_cnn"] | {"encoder.max_length": 99, "train.batch_size": 10}
        batch = microbatch(make_trainer(flags | settings, devices), step=9)
        return [bytes(ids.tolist()) for ids in unpacked(batch.tokens)][:10]

    on = {"augment.crop_probability": 1, "augment.case_probability": 1, "augment.min_crop": 8}
    assert texts(on, 1) == texts(on, 4) != texts({}, 1)
    assert all(new.lower() in old for new, old in zip(texts(on, 1), texts({}, 1), strict=True))
