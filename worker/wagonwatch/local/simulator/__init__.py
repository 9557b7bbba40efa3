"""A simulated freight fleet, whose true wear is known."""

from wagonwatch.local.simulator.effects import PLANTED_EFFECTS, PlantedEffect
from wagonwatch.local.simulator.folder import write_simulation
from wagonwatch.local.simulator.simulation import DEFAULT_END, Simulation, simulate

__all__ = ["DEFAULT_END", "PLANTED_EFFECTS", "PlantedEffect", "Simulation", "simulate", "write_simulation"]
