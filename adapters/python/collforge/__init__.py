"""Collectives on host and GPU arrays.

with collforge.Comm.from_env() as comm:
    comm.allreduce(array)
"""

from ._comm import Comm, Region, unique_id
from ._error import Error, Status
from ._library import variant, version
from ._variant import Variant

__all__ = ["Comm", "Error", "Region", "Status", "Variant", "unique_id", "variant", "version"]
