"""usage: seeds.py FOLDER     writes each target's first inputs under FOLDER, from the tests' cases
       seeds.py --models   writes the tiny models in models/ again

A program is cut into one seed for each output, with nothing in it that proa does not read, since
small inputs run fastest. Tensors are named by their order, so that seeds can exchange ops.
"""

import copy
import hashlib
import io
import json
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parent / "tests" / "python")]
warnings.simplefilter("ignore")

import predict_models  # noqa: E402
from onnx_tools import parse  # noqa: E402

LARGEST = 12_000  # bytes
RANDOM_NETWORKS = 60
SPARSE_CASES = "unary binary conversions coalesce cast softmax products transpose"


def needed(ops: list[Any], wanted: set[Any], reads: Any, writes: Any) -> list[Any]:
    kept = []
    for op in reversed(ops):
        if wanted & set(writes(op)):
            wanted |= set(reads(op))
            kept.append(op)
    return kept[::-1]


# ---- PIR ----


def values_in(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "%" in tree:
        yield tree
    elif isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from values_in(item)


def trimmed(tree: Any) -> Any:
    """Without the layouts of types, and the tags of plain attributes."""
    if isinstance(tree, list):
        return [trimmed(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    tree, tag = {key: trimmed(item) for key, item in tree.items()}, str(tree.get("#"))
    if tag == "0.t_dtensor":
        del tree["D"][2:]
    if tag in ("1.data", "1.feed"):
        tree["A"] = [a for a in tree["A"] if a["N"] == "name"]
    if tag[1:4] == ".a_" and tag not in ("1.a_scalar", "0.a_c64", "0.a_c128"):
        del tree["#"]
    return tree


def pir_seed(program: Any, ops: list[Any]) -> bytes:
    import seeding

    program = {"base_code": program["base_code"], "program": {"regions": [{"blocks": [{}]}]}}
    program["program"]["regions"][0]["blocks"][0]["ops"] = trimmed(ops)
    for op in seeding.pir_ops(program["program"]):
        op.pop("OA", None)
        if op["#"] != "p":
            op["A"] = [a for a in op["A"] if a["N"] not in ("place", "struct_name", "op_callstack")]
        if op["#"] not in ("p", "1.data", "1.feed", "1.fetch") and "regions" not in op:
            op["O"] = [{"%": value["%"]} for value in op["O"]]
    numbers: dict[int, int] = {}
    for value in values_in(program):
        if value["%"] > 0:
            value["%"] = numbers.setdefault(value["%"], len(numbers) + 1)
    return json.dumps(program, separators=(",", ":")).encode()


def pir_seeds(path: Path, is_whole: bool) -> Iterator[bytes]:
    def ids(tree: Any) -> list[int]:
        return [value["%"] for value in values_in(tree) if value["%"]]

    program = json.loads(path.read_text())
    ops = program["program"]["regions"][0]["blocks"][0]["ops"]
    for fetch in (op for op in ops if op["#"] == "1.fetch" and not is_whole):
        yield pir_seed(program, needed(ops, set(ids(fetch["O"])), ids, lambda op: ids(op["O"])))
    yield pir_seed(program, ops)


# ---- The legacy form ----


def legacy_seed(program: Any) -> bytes:
    names: dict[str, str] = {}
    for op in (op for block in program.blocks for op in block.ops):
        for noise in [a for a in op.attrs if a.name.startswith(("op_", "with_quant", "use_"))]:
            op.attrs.remove(noise)
        for slot in [*op.inputs, *op.outputs]:
            slot.arguments[:] = [names.setdefault(n, f"v{len(names)}") for n in slot.arguments]
    ports = {
        name
        for op in program.blocks[0].ops
        for slot in [*op.inputs, *op.outputs]
        for name in slot.arguments
        if op.type in ("feed", "fetch")
    }
    for block in program.blocks:
        for variable in list(block.vars):
            variable.name = names.get(variable.name, "")
            del variable.attrs[:]
            if not variable.name or not (variable.persistable or variable.name in ports):
                block.vars.remove(variable)
    program.ClearField("op_version_map")
    return bytes(program.SerializeToString())


def legacy_seeds(path: Path, is_whole: bool) -> Iterator[bytes]:
    from paddle.base.proto.framework_pb2 import ProgramDesc

    def names(slots: Any) -> list[str]:
        return [name for slot in slots for name in slot.arguments]

    program = ProgramDesc.FromString(path.read_bytes())
    ops = list(program.blocks[0].ops)
    for fetch in (op for op in ops if op.type == "fetch" and not is_whole):
        part = copy.deepcopy(program)
        kept = needed(
            ops, set(names(fetch.inputs)), lambda op: names(op.inputs), lambda op: names(op.outputs)
        )
        del part.blocks[0].ops[:]
        part.blocks[0].ops.extend([*kept, fetch])
        yield legacy_seed(part)
    yield legacy_seed(program)


def paddle_programs(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each with whether it must stay whole. The next one overwrites it."""
    import paddle

    import exporting
    import random_paddle
    import sparse_cases
    from exporting import api_table, box_cases, control_cases, op_cases, signal_cases, view_cases

    for name in op_cases.API_CASES | api_table.TABLE:
        yield exporting.export_api_case(name, folder), False
    for name in op_cases.ALL_LEGACY_CASES | api_table.LEGACY_TABLE:
        yield (program := exporting.export_legacy_case(name, folder)), False
        if name in op_cases.LEGACY_CASES:
            yield exporting.translate_to_pir(program), False
    for name in control_cases.ALL_CASES:
        yield exporting.export_control_case(name, False, folder), True
    for name in control_cases.CASES:
        yield exporting.export_control_case(name, True, folder), True
    for name in box_cases.CASES:
        yield (program := exporting.export_box_case(name, folder)), True
        if name.startswith(("multiclass_nms3", "matrix_nms", "roi_align", "yolo_box")):
            yield exporting.translate_to_pir(program), True
    for name in view_cases.CASES | view_cases.SPECIAL_CASES:
        yield exporting.export_view_case(name, folder), True
    for name in signal_cases.CASES:
        yield exporting.export_signal_case(name, folder), False
    yield exporting.export_legacy_view_case(folder), True
    yield exporting.export_legacy_signal_case(folder), False
    for seed in range(RANDOM_NETWORKS):
        paddle.enable_static()
        case = random_paddle.Case(random_paddle.Network(seed).main)
        exporting._save_static(case, folder / "case")
        yield folder / "case.json", False
    for name in SPARSE_CASES.split():
        sparse_cases._save(folder / "case", getattr(sparse_cases, name), [6, 6])
        yield folder / "case.json", False
    sparse_cases.export_selected_rows(folder / "case")
    yield folder / "case.json", False


def paddle_seeds(folder: Path) -> Iterator[tuple[str, bytes]]:
    weights = folder / "case.pdiparams"
    for path, is_whole in paddle_programs(folder):
        if path.suffix == ".pdmodel":
            yield from (("legacy", seed) for seed in legacy_seeds(path, is_whole))
        else:
            seeds = list(pir_seeds(path, is_whole))
            yield from (("pir", seed) for seed in seeds)
            if weights.exists():
                yield "weights", seeds[-1] + b"\0" + weights.read_bytes()
        weights.unlink(missing_ok=True)


# ---- ONNX ----


def onnx_seed(model: onnx.ModelProto) -> bytes:
    graph = model.graph
    for weight in graph.initializer:  # numbers that the mutator can see
        if weight.data_type in (weight.INT32, weight.INT64) and weight.raw_data:
            numbers = onnx.numpy_helper.to_array(weight)
            weight.CopyFrom(
                onnx.helper.make_tensor(
                    weight.name, weight.data_type, numbers.shape, numbers.ravel()
                )
            )
    if not any(a.HasField("g") for node in graph.node for a in node.attribute):
        names = {"": ""}
        for item in [*graph.input, *graph.initializer, *graph.output]:
            item.name = names.setdefault(item.name, f"v{len(names)}")
        for listed in (listed for node in graph.node for listed in (node.input, node.output)):
            listed[:] = [names.setdefault(name, f"v{len(names)}") for name in listed]
    graph.name = model.producer_name = ""
    return model.SerializeToString()


def onnx_seeds(folder: Path) -> Iterator[bytes]:
    import random_onnx
    import test_onnx_graphs
    import test_onnx_nodes as nodes

    for test in nodes.collect_testcases(None):
        inputs = list(map(nodes.plain_array, test.data_sets[0][0]))
        if any(x is None for x in inputs) or "_expanded" in test.name:
            continue
        for rewrite in nodes.as_given, nodes.with_varying_sizes:
            model = copy.deepcopy(test.model)
            rewrite(
                model, {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
            )
            yield onnx_seed(model)
    yield from (onnx_seed(model) for model, _ in test_onnx_graphs.CASES.values())
    for body, output, *_ in test_onnx_graphs.SQUEEZES.values():
        yield onnx_seed(test_onnx_graphs.squeezing(body, output))
    for seed in range(0, 2 * RANDOM_NETWORKS, 2):
        yield onnx_seed(onnx.load(random_onnx.export_and_run(seed, folder)[0]))


# ---- Rules that no case has ----


def with_op_renamed(target: str, seed: bytes, old: str, new: str) -> bytes:
    from paddle.base.proto.framework_pb2 import ProgramDesc

    if target == "pir":
        return seed.replace(f'"1.{old}"'.encode(), f'"1.{new}"'.encode())
    tree = (ProgramDesc if target == "legacy" else onnx.ModelProto).FromString(seed)
    for op in tree.blocks[0].ops if target == "legacy" else []:
        op.type = new if op.type == old else op.type
    for node in tree.graph.node if target == "onnx" else []:
        if node.op_type == old.rpartition(".")[2]:
            node.domain, _, node.op_type = new.rpartition(".")
    return bytes(tree.SerializeToString())


def stand_ins(target: str, seeds: list[bytes]) -> Iterator[bytes]:
    """Each takes the place of an op that has the same translator, or else of a sum."""
    table = HERE.parent / "src/import" / ("onnx" if target == "onnx" else "paddle") / "rules.def"
    name = {"pir": r'"(\S+)", "\S*"', "legacy": r'"\S*", "(\S+)"', "onnx": r'"(\S+)"'}[target]
    translators = dict(re.findall(rf"^RULE\({name},\s+(\w+)", table.read_text(), re.MULTILINE))
    seeds = sorted(seeds, key=len)

    def smallest_with(op: str) -> bytes | None:
        word, key = op.rpartition(".")[2].encode(), b"\x1a" if target == "legacy" else b"\x22"
        mark = b'.%s"' % word if target == "pir" else key + bytes([len(word)]) + word
        return next((seed for seed in seeds if mark in seed), None)

    found = {op: seed for op in translators if (seed := smallest_with(op))}
    total = {"pir": "add", "legacy": "elementwise_add", "onnx": "Add"}[target]
    for op in translators.keys() - found.keys():
        like = next((other for other in found if translators[other] == translators[op]), total)
        yield with_op_renamed(target, found[like], like, op)


# ---- Other files ----


def settings_seeds() -> Iterator[bytes]:
    normalize = predict_models.IMAGENET
    pixels = [("NormalizeImage", normalize | {"scale": "1./255."}), ("ToCHWImage", None)]
    steps: list[Any] = [
        [("ResizeImage", {"resize_short": 12}), ("CropImage", {"size": 8})],
        [("ResizeImage", {"size": [9, 7], "backend": "pil", "interpolation": "bicubic"})],
        [("ResizeImage", {"size": 60, "interpolation": "lanczos4"})],
    ]
    topk = {"topk": 2, "label_list": [0, 90, "é", 270]}
    trees = [predict_models.classifier_settings(s + pixels, Topk=topk) for s in steps]
    trees += [trees[0] | {"Global": "orientation"}, trees[1] | {"Global": "orientation"}]
    trees.append(
        predict_models.classifier_settings(pixels, MultiLabelThreshOutput={"threshold": 0.1})
    )
    steps = [
        [("Resize", {"target_size": [20, 30], "keep_ratio": True, "interp": 3})],
        [("WarpAffine", {"input_h": 16, "input_w": 16, "keep_res": False})],
        [
            ("NormalizeImage", normalize | {"is_scale": True, "norm_type": "none"}),
            ("Permute", None),
        ],
        [("Pad", {"size": [50, 50], "fill_value": [1, 2, 3]}), ("PadStride", {"stride": 8})],
    ]
    labels = {"label_list": ["image", "b"], "draw_threshold": 0.2}
    trees += [predict_models.detector_settings(s, **labels) for s in steps]
    text = [("DecodeImage", {"img_mode": "BGR"}), ("RecResizeImg", {"image_shape": [3, 8, 32]})]
    for post in (
        {"name": "CTCLabelDecode", "character_dict": ["a", "א"]},
        {"name": "DBPostProcess", "box_type": "quad", "score_mode": "fast", "use_dilation": True},
    ):
        trees.append(predict_models.classifier_settings(text + pixels, **post))
    for tree in trees:
        for is_flow in False, None:
            yield yaml.safe_dump(tree, default_flow_style=is_flow, allow_unicode=True).encode()


def npy_seeds() -> Iterator[bytes]:
    for dtype in ["?", "i1", ">i2", "<u4", "i8", "f2", ">f4", "f8", ">c8", "c16"]:
        for version, shape in ((1, 0), ()), ((2, 0), (2, 0)), ((3, 0), (2, 3, 2)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype).T, version)
            yield file.getvalue()


LABELS = [
    "a.png\tab\na.png\tb a\n\n".ljust(32),
    "\ufeffa.png\té中\r\na.png\tb\t64\t8\r\n",
    '["a.png", "a.png"]\tab\nb\\c.png 3\r/d.png  cat \n',
]


def write_models() -> None:
    image = "(float[N,3,H,W] x)"
    weight = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
    head = "p = MatMul(m, w)  q = Add(p, b)  y = Softmax(q)"
    columns = (
        "a = AveragePool<kernel_shape=[1,4], strides=[1,4]>(x)  r = ReduceMean<keepdims=0>(a, two)"
    )
    models = {
        "classifier": parse(
            f"g {image} => (float[N,4] y) {{ a = GlobalAveragePool(x)  m = Flatten(a)  {head} }}",
            w=weight,
            b=weight[0],
        ),
        "recognizer": parse(
            f"g {image} => (float[N,T,4] y) {{ {columns}  m = Transpose<perm=[0,2,1]>(r) {head} }}",
            w=weight,
            b=weight[0],
            two=[2],
        ),
        "detector": parse(f"g {image} => (float[N,1,H,W] y) {{ y = ReduceMax(x, one) }}", one=[1]),
        "objects": predict_models.detector_that_gives(
            [[0, 0.9, 0, 0, 45, 23], [1, 0.4, 2, 3, 9, 9]]
        ),
    }
    for name, model in models.items():
        onnx.save(model, HERE / "models" / f"{name}.onnx")


def all_seeds(scratch: Path) -> Iterator[tuple[str, bytes]]:
    yield from (("settings", seed) for seed in settings_seeds())
    yield from (("npy", seed) for seed in npy_seeds())
    yield from (("labels", seed.encode()) for seed in LABELS)
    yield "checkpoint", bytes(30)
    models = [*(("onnx", seed) for seed in onnx_seeds(scratch)), *paddle_seeds(scratch)]
    yield from models
    for target in "pir", "legacy", "onnx":
        own = [seed for kind, seed in models if kind == target and len(seed) <= LARGEST]
        yield from ((target, seed) for seed in stand_ins(target, own))


def write_seeds(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for target, seed in all_seeds(Path(scratch)):
            (folder / target).mkdir(parents=True, exist_ok=True)
            if len(seed) <= LARGEST:
                (folder / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_models() if sys.argv[1] == "--models" else write_seeds(Path(sys.argv[1]))
