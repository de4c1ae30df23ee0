import numpy as np
import pytest
import torch
from onnxruntime import IOBinding, OrtValue

from cellsense.inference.emg.generator import Generator, Sampling, draw
from cellsense.inference.emg.parameters import Size
from cellsense.inference.emg.signal import ROTATIONS
from cellsense.inference.model import Model
from cellsense.training.emg.forecasts import generated, real_windows, score_forecast, smoothed_noise
from cellsense.training.emg.transformer import Transformer, export_generator
from tests.emg.rig import SHIPPED, rounds

WINDOWS = np.stack([hold.steady_rows()[:256] for hold in rounds(1, 4)])
PROMPT = WINDOWS[1, :150]


def logits(cumulative):
    return np.log(np.diff(cumulative, prepend=0).clip(1e-4))  # below that, float32 sums are too coarse


@pytest.mark.parametrize(
    ("tables", "int8", "tolerance"), [(False, False, 0.01), (True, False, 0.01), (False, True, 0.3)]
)
def test_cached_and_uncached_logits_agree(tmp_path, tables, int8, tolerance):
    torch.manual_seed(0)
    network = Transformer(Size(layers=2, heads=2, width=16), tables)
    export_generator(network, tmp_path, torch.tensor(PROMPT[:9]), int8)
    card = SHIPPED.card.model_copy(update={"parameters": SHIPPED.card.parameters | {"generator": network.size}})
    primed = Generator(Model(tmp_path, "small", card)).start("close")
    primed.predict(PROMPT[None])
    windows, decoder = np.concatenate([np.tile(PROMPT, (3, 1, 1)), WINDOWS[:, 150:]], axis=1), primed.forked(3)
    for row in range(151, 256):
        cached = decoder.predict(windows[:, :row])
        if row in (151, 200, 255):
            turned = torch.tensor(windows[:, :row, ROTATIONS]).transpose(1, 2).flatten(0, 1)
            uncached = network(turned, torch.tensor([2])).detach().numpy().reshape(cached.shape)
            np.testing.assert_allclose(logits(cached), logits(uncached), atol=tolerance)


def test_a_completion_depends_on_its_seed_and_number_but_not_on_the_batch():
    generator = Generator(SHIPPED)
    three, one, other = (
        list(generator.complete(PROMPT, "open", count, Sampling(seed=seed))) for count, seed in [(3, 7), (1, 7), (1, 8)]
    )
    np.testing.assert_array_equal(three[0], one[0])
    assert len({window.tobytes() for window in [*three, *other]}) == 4
    assert all((window[:150] == PROMPT).all() for window in three)


def test_a_provider_that_copies_inputs_when_they_are_bound_gives_the_same_completion(monkeypatch):
    expected = next(Generator(SHIPPED).complete(PROMPT, "open", 1, Sampling()))
    bind, copies = IOBinding.bind_ortvalue_input, {}

    def bind_a_copy(binding, name, value):  # as on a GPU
        copies[name] = OrtValue.ortvalue_from_numpy(value.numpy().copy())
        bind(binding, name, copies[name])

    monkeypatch.setattr(IOBinding, "bind_ortvalue_input", bind_a_copy)
    np.testing.assert_array_equal(next(Generator(SHIPPED).complete(PROMPT, "open", 1, Sampling())), expected)
    assert copies


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.2, 0, 0.5, 0.3]),
        (Sampling(top_k=2), [0, 0, 0.625, 0.375]),
        (Sampling(temperature=0.5), np.array([4, 0, 25, 9]) / 38),
    ],
)
def test_temperature_and_top_k_shape_what_is_drawn(sampling, expected):
    chances = np.linspace(0, 1, 1000, endpoint=False, dtype=np.float32)
    levels = draw(np.float32([[0.2, 0.2, 0.7, 1]]), chances, sampling)
    np.testing.assert_allclose(np.bincount(levels) / 1000, expected, atol=0.002)


def test_the_shipped_generator_continues_a_simulated_wearer_plausibly():
    windows = real_windows(rounds(2, 4, seed=1), 6)
    ours, noise = (score_forecast(each, windows) for each in (generated(Generator(SHIPPED), 4), smoothed_noise))
    assert ours["crps_ratio"] < 1.05 * noise["crps_ratio"]
    assert 0.7 < ours["roughness_ratio"] < 1.4
