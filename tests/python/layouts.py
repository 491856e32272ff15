"""Uneven and strided calls on the arrays of any framework, checked against NumPy."""

import numpy as np

# Views of 24 elements of an 8 x 12 matrix. Those in BLOCKS need no temporary.
BLOCKS = {
    "contiguous": lambda a: a[2:4],
    "every fourth": lambda a: a[:, ::4],
    "columns": lambda a: a[:, 5:8],
    "rows": lambda a: a[1::4, None],
}
OTHERS = {"transposed": lambda a: a[:2].T, "two axes": lambda a: a[::2, ::2]}
REVERSED = {"reversed": lambda a: a[::-1, 3:6], "backwards": lambda a: a.reshape(-1)[23::-1]}


class Host:
    """How a framework's arrays are made from NumPy's, given to a call, and read."""

    put = staticmethod(np.array)
    give = get = staticmethod(lambda array: array)


def _matrix(seed, dtype):
    return (np.arange(96).reshape(8, 12) + 100 * seed).astype(dtype)


def _assign(view, first, values):
    view.flat[first : first + len(values)] = values


def check_layouts(comm, views, kind=Host, dtype="f4", **options):
    """On two ranks. Whole matrices are compared, so a write to a gap shows."""
    rank, views = comm.rank, list(views.items())
    for step, (name, whole_of) in enumerate(views):
        root = step % 2
        view_of = [views[(step + each + 1) % len(views)][1] for each in range(2)]

        def check(method, counts, displs, *table, whole_of=whole_of, root=root, view_of=view_of):
            def part_of(matrix, owner):
                view = view_of[owner](matrix)
                return view[: len(view) * counts[owner] // 24]

            whole, parts = _matrix(0, dtype), [_matrix(1, dtype), _matrix(2, dtype)]
            big, small = kind.put(whole), kind.put(parts[rank])
            mine = kind.give(part_of(small, rank))
            all_of = kind.give(whole_of(big)) if rank == root else None
            table = table if rank == root else [None] * len(table)
            scatters = "scatter" in method
            arguments = (all_of, *table, mine) if scatters else (mine, all_of, *table)
            getattr(comm, method)(*arguments, root, **options)
            comm.sync()
            for owner, first in enumerate(displs):
                part = part_of(parts[owner], owner)
                if scatters:
                    _assign(part, 0, whole_of(whole).flatten()[first : first + counts[owner]])
                elif rank == root and counts[owner]:
                    _assign(whole_of(whole), first, part.flatten())
            return (kind.get(big) == whole).all() and (kind.get(small) == parts[rank]).all()

        for method in "scatter", "gather":
            assert check(method, [12, 12], [0, 12]), (name, method)
            for table in ([12, 12], [12, 0]), ([0, 12], [10**6, 7]), ([12, 0], [5, 0]):
                assert check(method + "v", *table, *table), (name, method, table)


def check_allreduce(comm, views, kind=Host, **options):
    for name, view_of in views.items():
        expected = _matrix(comm.rank, "f4")
        values, other = kind.put(expected), kind.put(expected)
        comm.allreduce(view_of(values), **options)
        comm.allreduce(view_of(values), view_of(other), "max", **options)
        comm.sync()
        view_of(expected)[...] = view_of(_matrix(0, "f4") + _matrix(1, "f4"))
        assert (kind.get(values) == expected).all() and (kind.get(other) == expected).all(), name
