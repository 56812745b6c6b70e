import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from neurill.engine.words.network import WordNetwork
from neurill.engine.words.pairs import leave_two_out
from neurill.sources.simulations.nouns import simulate_nouns


def loss(network, weights, bias, x, y, noise):
    spread = np.sqrt(x**2 @ weights**2 * (1 - network.keep) / network.keep)
    error = np.tanh(x @ weights + bias + spread * noise) - y
    return (error**2).sum() / x.shape[-2] + network.l2 * (weights**2).sum()


def gradients(network, weights, *others):
    return network.gradients(weights, *others, np.empty((2, *weights.shape)))


def test_gradients_match_finite_differences():
    random, network = np.random.default_rng(0), WordNetwork(l2=0.01)
    shapes = (2, 4, 3), (2, 1, 3), (2, 7, 4), (2, 7, 3), (7, 3)
    weights, bias, *data = (random.normal(0, 0.7, shape) for shape in shapes)
    slope, bias_slope = gradients(network, weights, bias, *data)
    by_weights = approx_fprime(
        weights.ravel(), lambda w: loss(network, w.reshape(weights.shape), bias, *data)
    )
    by_bias = approx_fprime(
        bias.ravel(), lambda b: loss(network, weights, b.reshape(bias.shape), *data)
    )
    assert_allclose(slope.ravel(), by_weights, atol=1e-6)
    assert_allclose(bias_slope.ravel(), by_bias, atol=1e-6)


def test_the_gaussian_noise_trains_as_masks_on_each_weight_do():
    random, n = np.random.default_rng(1), 4000
    x, y = random.normal(size=(6, 40)), random.uniform(-0.8, 0.8, (6, 2))
    weights, network = random.normal(0, 0.2, (40, 2)), WordNetwork(l2=0)
    masked = x[:, :, None] * (random.random((n, 6, 40, 2)) < 0.7) / 0.7
    output = np.tanh((masked * weights).sum(axis=2))
    expected = np.einsum("nwo,nwio->io", (output - y) * (1 - output**2), masked) * 2 / 6 / n
    stack = np.tile(weights, (n, 1, 1)), 0, x[None], y, random.normal(size=(n, 6, 2))
    noisy = gradients(network, *stack)[0].mean(axis=0)
    plain = gradients(WordNetwork(keep=1, l2=0), *stack)[0].mean(axis=0)
    size = np.linalg.norm(expected)
    assert np.linalg.norm(noisy - expected) < 0.06 * size
    assert np.linalg.norm(plain - expected) > 0.25 * size


def test_training_reaches_the_least_loss():
    random, network = np.random.default_rng(2), WordNetwork(keep=1)
    x = random.normal(0, 0.05, (1, 20, 8))
    y = np.tanh(x @ random.normal(0, 4, (8, 1)) + random.normal(0, 0.2, (20, 1)))
    best = minimize(lambda w: loss(network, w[1:, None], w[0], x, y, 0), np.full(9, 0.1))
    assert loss(network, *network.train(x, y), x, y, 0) == pytest.approx(best.fun, rel=0.01)


def test_a_fold_ignores_the_rest_of_its_stack():
    random = np.random.default_rng(3)
    stack = [random.normal(size=shape) for shape in [(3, 10, 6), (3, 10, 4), (3, 2, 6)]]
    alone = WordNetwork().predict(*(array[1:2] for array in stack))
    assert_allclose(WordNetwork().predict(*stack)[1:2], alone, atol=1e-5)


@pytest.mark.parametrize("direction", ["encode", "decode"])
def test_the_network_is_about_as_accurate_as_ridge(direction):
    study = simulate_nouns(n_words=30, n_voxels=100, n_dimensions=80, noise=1)
    inputs = study.embeddings["usage"], study.subjects["P1"]
    ridge = leave_two_out(*inputs, direction=direction).accuracy
    network = leave_two_out(*inputs, direction=direction, model="network").accuracy
    assert ridge > 0.7 and network > ridge - 0.03
