"""Cycle counts, which are exact, and the benchmarks that print them."""

import pytest

from pynq_mmul.bench import Settings, collectives, conduction_scaling, scaling
from pynq_mmul.bench.scaling_model import Model
from pynq_mmul.hardware.config import load_config


def test_a_hop_takes_the_engine_at_most_12_cycles(ring_of):
    assert 0 < collectives.hop_cycles(ring_of(8, "1g")) <= 12


def test_a_one_word_allreduce_takes_under_10_microseconds(ring_of):
    assert 4 * 1.076e-6 < collectives.allreduce_seconds(ring_of(8, "1g"), 4) < 10e-6  # four hops at the least


@pytest.mark.slow
def test_a_long_allreduce_fills_the_wires_both_ways(ring_of):
    assert 0.85 < collectives.share_of_wire(ring_of(8, "1g"), "1g", 256 << 10) < 1472 / 1528


def test_a_halo_exchange_fills_the_wires(ring_of):
    assert 0.9 < collectives.halo_share_of_wire(ring_of(2, "1g"), "1g", 64 << 10) < 1472 / 1528


@pytest.mark.parametrize("size", [4, 4096])
def test_a_hosts_work_does_not_grow_with_the_ring(ring_of, size):
    assert (
        0
        < collectives.register_accesses(ring_of(2), size)
        == collectives.register_accesses(ring_of(25), size)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("link", "columns"), [("1g", 32), ("10g", 32), ("1g", 80)])
def test_halos_overlap_with_computing_as_the_model_says(link, columns):
    model = Model(load_config("small"), link)
    cycles = {n: scaling.simulate("small", scaling.Point(link, n, 150 * n, columns)) for n in (1, 4)}
    assert cycles[1] / cycles[4] > 0.88
    for n, simulated in cycles.items():
        assert model.cycles(n, 150 * n, columns, scaling.SWEEPS) == pytest.approx(simulated, rel=0.05)


@pytest.mark.slow
def test_conduction_scales_even_on_small_slabs():
    (table,) = conduction_scaling.run(Settings(config="small", quick=True))
    alone, on_ring = table.rows
    efficiency = table.columns.index("Efficiency")
    assert "simulated" in table.title and alone[efficiency] == "100.0%"
    assert float(on_ring[efficiency].rstrip("%")) > 65


@pytest.mark.slow
@pytest.mark.parametrize("suite", [collectives, scaling])
def test_the_suites_print_simulated_tables_and_draw_curves(suite, tmp_path):
    tables = list(suite.run(Settings(config="small", quick=True, plot_folder=tmp_path / "plots")))
    assert all(table.rows and ("simulated" in table.title or "Projected" in table.title) for table in tables)
    (plot,) = (tmp_path / "plots").iterdir()
    assert plot.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="simulated rtl boards"):
        next(suite.run(Settings(device="numpy")))
