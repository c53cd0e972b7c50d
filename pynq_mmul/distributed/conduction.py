"""Conduction on a grid whose rows are split over the processes and their boards.

Every process works out the whole geometry, once. In a solve it handles only the rows that it was given.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..poisson.conduction.fields import check_material
from ..poisson.conduction.geometry import make_geometry
from ..poisson.conduction.solver import ConductionSolver
from ..poisson.problem import Spacing, check_fixed, check_sides, check_spacing
from .group import Group
from .split_conductor import open_conductor
from .split_rows import SplitRows, stack_rows


def prepare_conduction(
    group: Group, shape: Any, h: Spacing, fixed: ArrayLike | None, k: ArrayLike | None, loss: ArrayLike | None
) -> ConductionSolver:
    """`shape` and the arrays are of this process's rows. The caller is inside the group's `operation`."""
    hosts = group.hosts
    with hosts.raising_on_all():
        own_shape, spacings = check_sides(shape), check_spacing(h)
        own_k = check_material(1 if k is None else k, "k", own_shape).values
        own_loss = check_material(0 if loss is None else loss, "loss", own_shape).values
        own_fixed = check_fixed(fixed, own_shape)
    hosts.require_same(h=spacings)
    given = SplitRows(group, stack_rows(hosts, own_shape), own_shape[1])

    all_k, all_loss = _whole(given, own_k), _whole(given, own_loss)
    all_fixed = _whole(given, np.array(False) if own_fixed is None else own_fixed)
    with hosts.raising_on_all():
        geometry = make_geometry(given.shape, h, all_fixed if all_fixed.ndim else None, all_k, all_loss)
    return ConductionSolver(partial(open_conductor, given), geometry, given)


def _whole(given: SplitRows, values: np.ndarray) -> np.ndarray:
    """The whole grid's values, or their one number if every process gave that."""
    if given.needs_no_moving(values):
        return values
    return given.stacked(np.broadcast_to(values, given.own_shape))
