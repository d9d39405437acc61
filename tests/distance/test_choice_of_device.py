"""Which device a job on host arrays is planned for, given cards that are only described."""

import numpy as np
import pytest

from gpukern import _native

# Compute capability, multiprocessors, and whether float64 is fast.
CARDS = {
    "T4": (7, 5, 40, False),
    "RTX 4060": (8, 9, 24, False),
    "A100": (8, 0, 108, True),
    "H100": (9, 0, 132, True),
}
AVX2, AVX512 = 1, 3


def saving(card, shape, dtype, metric="cityblock", threads=16, isa=AVX2):
    """The seconds that the card is expected to save on a pdist."""
    X = np.broadcast_to(np.zeros((), dtype), shape)
    return _native.gpu_saving(X, metric, dtype == np.float32, threads, isa, CARDS[card])


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "chebyshev"])
@pytest.mark.parametrize("card", CARDS)
def test_float64_goes_only_to_cards_that_are_fast_at_it(card, metric):
    assert (saving(card, (8000, 1000), np.float64, metric) > 0) == (card in ("A100", "H100"))


@pytest.mark.parametrize("card", CARDS)
def test_any_card_beats_one_thread_in_float64(card):
    assert saving(card, (8000, 1000), np.float64, threads=1) > 0


@pytest.mark.parametrize("card", CARDS)
def test_float32_and_genotypes_go_to_any_card(card):
    assert saving(card, (8000, 1000), np.float32) > 0
    assert saving(card, (8000, 1000), np.float32, "euclidean") > 0
    assert saving(card, (8000, 100_000), np.int8) > 0


def test_a_better_card_saves_more():
    savings = [saving(card, (8000, 1000), np.float32) for card in ("T4", "A100", "H100")]
    assert savings == sorted(savings)


@pytest.mark.parametrize("card", CARDS)
def test_small_jobs_and_those_bound_by_the_link_stay_on_the_cpu(card):
    assert saving(card, (30, 10), np.float32) < 0
    assert saving(card, (4, 50_000_000), np.float64) < 0
    assert saving(card, (30_000, 1), np.float64, threads=128) < 0


@pytest.mark.parametrize("threads", [2, 16])
def test_the_cpu_too_pays_for_writing_a_large_result(threads):
    assert saving("H100", (32_768, 16), np.float32, "euclidean", threads, isa=AVX512) > 0


def test_starting_cuda_waits_until_it_would_have_paid():
    middling = saving("H100", (2000, 2000), np.float32)
    assert not _native.is_worth_starting(middling)
    assert _native.is_worth_starting(100 * middling)
    assert _native.is_worth_starting(saving("H100", (30_000, 4000), np.float32))
