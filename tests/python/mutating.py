"""Loads and runs damaged programs. A crash ends this module's process, and not the tests."""

import contextlib
import json
import random
import resource

import proa

ODD_VALUES = [
    None,
    True,
    -2,
    -1,
    0,
    1,
    2,
    3,
    11,
    2**31,
    2**63 - 1,
    -(2**63),
    0.5,
    1e308,
    "",
    [],
    {},
]

# A damaged size may ask for any amount of memory.
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def change_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        data[at : at + chance.choice([0, 1, 1, 1, 1, 2])] = chance.randbytes(1)
    return bytes(data)


def places_in(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places_in(tree[key])


def change_field(data, chance):
    tree = json.loads(data)
    places = list(places_in(tree))
    (parent, key), (other, other_key) = chance.sample(places, 2)
    match chance.randrange(4):
        case 0:
            del parent[key]
        case 1:
            parent[key] = json.loads(json.dumps(other[other_key]))
        case _:
            parent[key] = chance.choice(ODD_VALUES)
    return json.dumps(tree).encode()


def count_survivors(program, weights, feed, how, trials):
    """How many of the damaged models still ran. Each other must raise one of proa's own errors."""
    survivors = 0
    for seed in range(trials):
        chance = random.Random(seed)
        if how == "weights":
            files = program, change_bytes(weights, chance)
        else:
            files = (change_field if how == "fields" else change_bytes)(program, chance), weights
        with contextlib.suppress(
            proa.ModelError, proa.UnsupportedError, proa.InputError, proa.OutOfMemoryError
        ):
            proa.load_bytes(*files, threads=1).run(feed)
            survivors += 1
    return survivors
