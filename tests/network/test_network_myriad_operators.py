"""The EPU's tests of operators, types and the promise, run on the Myriad."""

import network_hostile as hostile
import pytest
import test_network_conformance as conformance
import test_network_floats as floats
import test_network_operators as operators
import test_network_promise as promise
import test_network_quantised as quantised
import test_network_types as types
from network_support import runners

# Every test of operators and types, and those of the other files that name no format of the EPU's.
for module in (operators, types):
    globals().update({name: own for name, own in vars(module).items() if name.startswith("test_")})
test_checked_run = promise.test_a_checked_run_has_the_counts_and_the_bits_of_a_plain_one
test_decisions = promise.test_decisions_on_exact_values_are_exact
test_whole_products_and_powers = promise.test_whole_products_and_powers_are_exact
test_float64_inputs = promise.test_float64_inputs_are_refused_only_if_their_last_bits_matter
test_64_bits = promise.test_integers_have_64_bits
test_a_wholly_masked_row = promise.test_a_wholly_masked_row_gives_nan_that_the_model_can_catch
test_narrow_integers = floats.test_narrow_integers_wrap_between_fused_steps
test_largest_products = quantised.test_the_largest_products_add_up_exactly_here_and_in_the_reference
test_quantised_widths = quantised.test_other_widths
test_microsoft = quantised.test_every_listed_microsoft_operator_that_the_quantiser_writes


@pytest.fixture(autouse=True)
def on_the_myriad(monkeypatch):
    on_any_chip = runners.run_corefield

    def run(model, inputs, *options):
        done = on_any_chip(model, inputs, "--machine", "myriad2", *options)
        assert "myriad" in done.record
        return done

    monkeypatch.setattr(runners, "run_corefield", run)


@pytest.mark.parametrize(
    "name", [own for own in conformance.node_tests() if conformance.expected_refusal(own) is None]
)
def test_node(name):
    conformance.check(name, "auto")


def test_hostile_graphs_are_right_or_seldom_refused():
    outcomes = {seed: hostile.outcome(seed) for seed in range(120)}
    assert {seed: own for seed, own in outcomes.items() if own[0] == "wrong"} == {}
    assert sum(verdict == "refused" for verdict, _ in outcomes.values()) <= 1


@pytest.mark.parametrize("form", ["qdq-s8s8-channel", "operator-u8u8-tensor"])
def test_each_quantised_layer_is_within_one_step(form, tmp_path):
    quantised.test_each_layer_is_within_one_step(quantised.families.mobilenet_v2, form, tmp_path)
