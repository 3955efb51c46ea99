"""Checks a copper crystal and its neighbour list on the best device, as a model would before it runs.

Arrays of PyTorch, CuPy, JAX or MLX work in the same way, wherever they are.
"""

import itertools

import numpy as np

import kernelkit as kk
from kernelkit import atomistic

COPPER, LATTICE_CONSTANT, CUTOFF = 29, 6.82, 5.5  # lengths in Bohr


def crystal():
    """Positions and cell of 2 x 2 x 2 face-centred cubes."""
    sites = [site for site in itertools.product(range(4), repeat=3) if sum(site) % 2 == 0]
    return np.array(sites, np.float32) * LATTICE_CONSTANT / 2, np.eye(3, dtype=np.float32) * 2 * LATTICE_CONSTANT


def neighbour_list(positions, cell):
    images = np.array(list(itertools.product((-1, 0, 1), repeat=3)), np.int32)
    vectors = positions[None, :, None] - positions[:, None, None] + images.astype(np.float32) @ cell
    distances = np.linalg.norm(vectors, axis=-1)
    first, second, image = np.nonzero((distances > 0) & (distances < CUTOFF))
    return np.stack([first, second], axis=1), images[image], vectors[first, second, image]


def show_refusal(function, *arguments):
    try:
        function(*arguments)
    except atomistic.ValidationError as error:
        print(f"refused: {error}")


def main(device):
    def there(*arrays):
        return [kk.asarray(array, device) for array in arrays]

    positions, cell = crystal()
    pairs, shifts, vectors = neighbour_list(positions, cell)
    stale_shifts = shifts.copy()
    stale_shifts[100:, 0] += 1
    types, pbc, slab = there(np.full(len(positions), COPPER, np.int32), np.ones(3, bool), np.array([True, True, False]))
    pairs, shifts, stale_shifts = there(pairs, shifts, stale_shifts)
    positions, cell, vectors = (atomistic.convert(x, "Bohr", "Å") for x in there(positions, cell, vectors))

    atomistic.validate_system(types, positions, cell, pbc)
    atomistic.validate_pairs(pairs, shifts, vectors, positions, cell)
    atomistic.check_atomic_types(types, allowed={1, 8, COPPER})
    print(f"{len(types)} atoms and {len(pairs)} pairs on {device} are valid")

    show_refusal(atomistic.validate_system, types, positions, cell, slab)
    show_refusal(atomistic.validate_pairs, pairs, stale_shifts, vectors, positions, cell)
    show_refusal(atomistic.check_atomic_types, types, {1, 6, 8})
    show_refusal(atomistic.conversion_factor, "MeV", "eV")


if __name__ == "__main__":
    main(kk.device())
