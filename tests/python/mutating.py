"""Loads and runs damaged programs. A crash ends this module's process, and not the tests."""

import contextlib
import json
import random
import resource

import numpy as np
import onnx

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

ONNX_OPS = sorted(schema.name for schema in onnx.defs.get_all_schemas())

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


def change_node(data, chance):
    """Gives an ONNX node another type or other operands, or puts an odd number in it."""
    model = onnx.load_from_string(data)
    graph, number = model.graph, chance.choice([x for x in ODD_VALUES if type(x) is int])
    node = chance.choice(graph.node)
    names = ["", *(name for other in graph.node for name in other.input)]
    match chance.randrange(5):
        case 0:
            node.op_type, node.domain = chance.choice(ONNX_OPS), ""
            node.ClearField("attribute")
        case 1 if node.input:
            node.input[chance.randrange(len(node.input))] = chance.choice(names)
        case 2 if node.attribute:
            attribute = chance.choice(node.attribute)
            attribute.i = attribute.f = number
            attribute.ints[chance.randrange(4) :] = [number] * chance.randrange(3)
        case 3 if graph.initializer:
            weight = chance.choice(graph.initializer)
            shape = chance.choice([weight.dims, [], [0], [1], [2, 1]])
            odd = np.full(shape, number).astype(onnx.numpy_helper.to_array(weight).dtype)
            weight.CopyFrom(onnx.numpy_helper.from_array(odd, weight.name))
        case _:
            node.input[chance.randrange(4) :] = chance.choices(names, k=chance.randrange(3))
    return model.SerializeToString()


CHANGES = {"bytes": change_bytes, "fields": change_field, "nodes": change_node}


def count_survivors(program, weights, feed, how, trials):
    """How many of the damaged models still ran. Each other must raise one of proa's own errors."""
    survivors = 0
    for seed in range(trials):
        chance = random.Random(seed)
        if how == "weights":
            files = program, change_bytes(weights, chance)
        else:
            files = CHANGES[how](program, chance), weights
        with contextlib.suppress(
            proa.ModelError, proa.UnsupportedError, proa.InputError, proa.OutOfMemoryError
        ):
            proa.load_bytes(*files, threads=1).run(feed)
            survivors += 1
    return survivors
