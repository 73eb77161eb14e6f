"""The operators of `ai.onnx.ml`."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from small_models import Input, agrees, floats, normal, one_node, parse, reference, refusal

from rosec.checking.cases import Case, DataSet
from rosec.checking.expectations import expected_outputs
from rosec.checking.verify import verify_case
from rosec.dialects.interface import Interface
from rosec.harness.build import Place
from rosec.options import Options

ML = "ai.onnx.ml"
X = normal(30, 3)
WITH_GAPS = np.where(normal(30, 3, seed=1) > 1, np.nan, X)


def ml(op_type, *operands, opset=3, **attributes):
    x, *others = operands
    given = Input(x, ["batch", *x.shape[1:]])
    return one_node(op_type, given, *others, domain="ai.onnx.ml", opset=opset, **attributes)


def numbers(count):
    return normal(count).tolist()


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("Scaler", X, {"offset": numbers(3), "scale": [2.0, 3.0, -1.0]}),
        ("Scaler", X.astype(np.int64), {"offset": [0.5], "scale": [2.0]}),
        *(("Normalizer", X, {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Binarizer", X, {"threshold": 0.25}),
        (
            "Imputer",
            WITH_GAPS,
            {"imputed_value_floats": numbers(3), "replaced_value_float": np.nan},
        ),
        ("OneHotEncoder", np.round(X), {"cats_int64s": [1, -1, 0]}),
        ("FeatureVectorizer", X, {"inputdimensions": [4]}),
        ("LabelEncoder", X.astype(np.int64), {"keys_int64s": [1, 0], "values_floats": [0.5, 7.0]}),
        (
            "LinearRegressor",
            X,
            {"coefficients": numbers(6), "intercepts": numbers(2), "targets": 2},
        ),
    ],
)
def test_steps(op_type, x, attributes):
    agrees(*ml(op_type, x, **attributes))


def test_feature_extractor():
    agrees(*ml("ArrayFeatureExtractor", X, [[2], [0]]))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_linear_classifier(transform):
    weights = {"coefficients": numbers(9), "intercepts": numbers(3), "post_transform": transform}
    agrees(*ml("LinearClassifier", X, outputs=2, classlabels_ints=[7, 3, 5], **weights))


def test_a_string_label_is_an_index():
    names = ["snow", "ice", "rain"]
    weights = {"coefficients": numbers(9), "intercepts": numbers(3)}
    model, inputs = ml("LinearClassifier", X, outputs=2, classlabels_strings=names, **weights)
    strings, scores = reference(model, inputs)
    module = agrees(model, inputs, [np.int64([*map(names.index, strings)]), scores])
    assert json.loads(Interface.of(module).extras) == {"labels": {"y0": names}}


CHOSEN_BY_NAME = """
g (float[batch, 3] x) => (%s[batch] y) <string[3] names = {"7", "2", "7"}, int64[1] flat = {-1}> {
    best = ArgMax<axis = 1>(x)
    row = ai.onnx.ml.ArrayFeatureExtractor(names, best)
    name = Reshape(row, flat)
    y = Cast<to = %d>(name)
}"""


def test_verify_compares_labels_that_are_looked_up():
    model = parse(CHOSEN_BY_NAME % ("string", TensorProto.STRING))
    (strings,) = reference(model, [X])
    agrees(model, [X], [np.int64(strings == "2")])
    options = Options("llvm")
    _, [[[indices]]] = expected_outputs(model, options, [[[X]]])
    assert np.array_equal(indices, strings == "2")
    for stored, passes in ((strings, True), (np.roll(strings, 1), False)):
        case = Case([DataSet("stored", [X], [stored])])
        assert verify_case(model, options, case, Place.JIT).passed == passes


def test_an_index_is_not_taken_for_its_string():
    model = parse(CHOSEN_BY_NAME % ("int64", TensorProto.INT64))
    assert "string tensors are not supported" in refusal(model)


def test_zip_map_is_an_array_with_labels():
    module = agrees(*ml("ZipMap", X, classlabels_strings=["ice", "rain", "snow"]), [X])
    assert json.loads(Interface.of(module).extras) == {"labels": {"y0": ["ice", "rain", "snow"]}}


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vectors(kernel):
    common = {"kernel_type": kernel, "kernel_params": [0.4, 0.3, 3], "support_vectors": numbers(15)}
    agrees(*ml("SVMRegressor", X, n_supports=5, coefficients=numbers(5), rho=[0.2], **common))
    for counts in ([2, 3], [2, 1, 2]):
        classes = len(counts)
        weights = {"coefficients": numbers(5 * classes - 5), "rho": numbers(2 * classes - 3)}
        labels = {"classlabels_ints": [4, 6, 8][:classes], "vectors_per_class": counts}
        agrees(*ml("SVMClassifier", X, outputs=2, **weights, **labels, **common))


def calibrated(classes, steepness):
    pairs, labels = classes * (classes - 1) // 2, {"classlabels_ints": [*range(classes)]}
    vectors = {"support_vectors": numbers(6 * classes), "vectors_per_class": [2] * classes}
    weights = {"coefficients": numbers(2 * classes * (classes - 1)), "rho": numbers(pairs)}
    platt = {"prob_a": (-steepness * abs(normal(pairs))).tolist(), "prob_b": numbers(pairs)}
    kernel = {"kernel_type": "RBF", "kernel_params": [0.4, 0.0, 3.0]}
    return ml("SVMClassifier", X, outputs=2, **labels, **vectors, **weights, **platt, **kernel)


@pytest.mark.parametrize("classes", [2, 3, 4, 9])
@pytest.mark.parametrize("steepness", [1, 8])
def test_probabilities_of_support_vectors(classes, steepness):
    agrees(*calibrated(classes, steepness))


def test_probabilities_keep_samples_apart(check_model):
    check_model(*calibrated(3, 2), reproducible=True)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(metric):
    operands = Input(X, ["batch", 3]), normal(5, 3)
    agrees(*one_node("CDist", *operands, metric=metric, domain="com.microsoft", opset=1))


FOREST = {
    "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1, 2],
    "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "BRANCH_LT", *["LEAF"] * 3],
    "nodes_featureids": [0, 0, 2, 0, 0, 1, 0, 0, 0],
    "nodes_values": [-0.3, 0.0, 0.2, 0.0, 0.0, 0.1, 0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0, 0],
    "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0, 0],
    "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 1, 0, 0, 0],
}


def leaves(prefix, targets, weights):
    lists = {"treeids": [0, 0, 0, 1, 1, 2], "nodeids": [1, 3, 4, 1, 2, 0]}
    lists |= {"ids": targets, "weights": weights}
    return {f"{prefix}_{name}": values for name, values in lists.items()}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(aggregate, check_model):
    votes = leaves("target", [0, 1, 0, 1, 0, 0], numbers(6))
    settings = {"n_targets": 2, "aggregate_function": aggregate, "base_values": [1.0, 0.0]}
    check_model(*ml("TreeEnsembleRegressor", WITH_GAPS, **FOREST, **votes, **settings))


@pytest.mark.parametrize(
    ("labels", "targets", "weights", "settings"),
    [
        ([3, 9], [0] * 6, [0.1, 0.3, 0.0, 0.05, 0.3, 0.12], {}),
        ([3, 9], [0] * 6, numbers(6), {"post_transform": "LOGISTIC", "base_values": [0.4]}),
        (
            [3, 9, 4],
            [0, 1, 2, 1, 0, 2],
            [0.9, 0.5, 0.2, 0.6, 0.1, 0.3],
            {"post_transform": "SOFTMAX"},
        ),
    ],
    ids=["probability", "log-odds", "three classes"],
)
def test_tree_classifier(labels, targets, weights, settings):
    attributes = FOREST | leaves("class", targets, weights) | settings
    agrees(*ml("TreeEnsembleClassifier", X, outputs=2, classlabels_int64s=labels, **attributes))


def stump(mode="LEQ", threshold=0.5, prefix="target", ids=(0, 0), weights=(1.0, 0.0)):
    """One comparison. By default it gives 1 where that holds, and otherwise 0."""
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3}
    nodes |= {"modes": [f"BRANCH_{mode}", "LEAF", "LEAF"], "truenodeids": [1, 0, 0]}
    nodes |= {"falsenodeids": [2, 0, 0]}
    nodes |= {"values_as_tensor": numpy_helper.from_array(np.float64([threshold, 0, 0]))}
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": ids, "weights": weights}
    return {f"nodes_{k}": v for k, v in nodes.items()} | {
        f"{prefix}_{k}": v for k, v in votes.items()
    }


HOLDS = {"LEQ": np.less_equal, "LT": np.less, "GTE": np.greater_equal, "GT": np.greater}
HOLDS |= {"EQ": np.equal, "NEQ": np.not_equal}


@pytest.mark.parametrize("mode", HOLDS)
@pytest.mark.parametrize("threshold", [0.1, 0.7, -0.1, 0.5, 1e-60, 1e60, -1e60])
def test_a_double_threshold_is_not_rounded(mode, threshold):
    with np.errstate(over="ignore"):
        nearest = np.float32(threshold)
        x = floats(np.nextafter(nearest, -np.inf), nearest, np.nextafter(nearest, np.inf))[:, None]
    expected = HOLDS[mode](x.astype(np.float64), threshold).astype(np.float32)
    model, inputs = ml("TreeEnsembleRegressor", x, n_targets=1, **stump(mode, threshold))
    agrees(model, inputs, [expected])
    agrees(model, inputs, [expected], precision="f32")


def test_integers_meet_double_thresholds_unrounded(check_model, target):
    x, attributes = np.int64([[2**24], [2**24 + 1]]), stump(threshold=2**24 + 0.5)
    model, inputs = ml("TreeEnsembleRegressor", x, n_targets=1, **attributes)
    check_model(model, inputs, target, expected=[floats(1, 0)[:, None]])


@pytest.mark.parametrize(
    ("weights", "settings", "scores"),
    [
        ([0.2, 0.8], {}, [[0, 0.2], [0, 0.8]]),
        ([0.1, 0.4], {"base_values": [0.25]}, [[0, 0.35], [0, 0.65]]),
        ([0.1, 0.4], {"base_values": [0.0, 0.25]}, [[0, 0.35], [0, 0.65]]),
        ([0.1, 0.4], {"base_values": [0.3, 0.0]}, [[0.3, 0.1], [0.3, 0.4]]),
        ([-0.3, 0.3], {}, [[0, -0.3], [0, 0.3]]),
        ([-0.3, 0.3], {"post_transform": "LOGISTIC"}, [[0.5, 0.4255575], [0.5, 0.5744425]]),
    ],
)
def test_votes_for_the_second_class_alone_can_lose(weights, settings, scores):
    attributes = stump(prefix="class", ids=[1, 1], weights=weights) | settings
    x = floats(0, 1)[:, None]
    model, inputs = ml(
        "TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[3, 9], **attributes
    )
    agrees(model, inputs, [np.int64([3, 9]), np.float32(scores)])


def test_a_score_against_the_only_label_is_refused():
    attributes = stump(prefix="class", weights=[-1.0, 1.0])
    tree, _ = ml("TreeEnsembleClassifier", X, outputs=2, classlabels_int64s=[1], **attributes)
    line, _ = ml("LinearClassifier", X, outputs=2, classlabels_ints=[1], coefficients=numbers(3))
    assert "one label" in refusal(tree)
    assert "one label" in refusal(line)


def test_nan_is_no_category():
    agrees(*ml("OneHotEncoder", floats(np.nan, 0.5, 1), cats_int64s=[0, 1]))


def test_doubles_are_normalised_before_they_are_rounded():
    x = np.array([[1e-60, 3e-60], [1e60, 3e60]])
    agrees(*ml("Normalizer", x, norm="L1"), [np.float32([[0.25, 0.75]] * 2)])


def test_keys_are_not_rounded_to_the_input():
    model, _ = ml("LabelEncoder", np.int64([1, 2]), keys_floats=[1.5], values_int64s=[5])
    assert "its keys" in refusal(model)


def test_a_tree_with_a_cycle_is_refused():
    attributes = FOREST | leaves("target", [0] * 6, numbers(6))
    attributes["nodes_truenodeids"] = [1, 0, 0, 0, 0, 1, 0, 0, 0]
    assert "cycle" in refusal(ml("TreeEnsembleRegressor", X, n_targets=1, **attributes)[0])


def test_tree_ensemble_with_sets():
    tensors = {
        "nodes_modes": np.array([0, 6, 6], np.uint8),
        "nodes_splits": floats(0, 0, 0),
        "membership_values": floats(1, -1, np.nan, 0, np.nan),
        "leaf_weights": floats(1, 2, 3, 4),
    }
    attributes = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    attributes |= {"nodes_truenodeids": [1, 0, 2], "nodes_trueleafs": [0, 1, 1]}
    attributes |= {"nodes_falsenodeids": [2, 1, 3], "nodes_falseleafs": [0, 1, 1]}
    attributes |= {"nodes_featureids": [0, 1, 2], "leaf_targetids": [0, 1, 1, 0]}
    agrees(*ml("TreeEnsemble", np.round(X), opset=5, tree_roots=[0], n_targets=2, **attributes))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams(mode):
    tokens = Input(abs(np.round(2 * normal(3, 12))).astype(np.int32), ["batch", "length"])
    pool = {
        "pool_int64s": [0, 2, 1, 1, 0, 2],
        "ngram_counts": [0, 2],
        "ngram_indexes": [3, 0, 1, 2],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 2}
    agrees(*one_node("TfIdfVectorizer", tokens, mode=mode, weights=numbers(4), **pool, **lengths))


@pytest.mark.parametrize("way", ["jit", "fortran", "mcu-host"])
def test_a_chain_of_nodes_for_each_tree(check_model, tmp_path, way):
    """As skl2onnx spells an isolation forest: each leaf's number goes through a table."""
    random, nodes = np.random.default_rng(0), []
    for tree in range(12):
        # Three levels, and in some trees one more branch on the last.
        branches = [0, 1, 2, 3, *[4] * (tree % 2)]
        ids = sorted({0, *(2 * each + side for each in branches for side in (1, 2))})
        leaves = [each for each in ids if each not in branches]
        lists = {
            "nodes_treeids": [0] * len(ids),
            "nodes_nodeids": ids,
            "nodes_featureids": random.integers(0, 3, len(ids)).tolist(),
            "nodes_values": random.normal(size=len(ids)).tolist(),
            "nodes_modes": ["BRANCH_LEQ" if each in branches else "LEAF" for each in ids],
            "nodes_truenodeids": [(2 * each + 1) * (each in branches) for each in ids],
            "nodes_falsenodeids": [(2 * each + 2) * (each in branches) for each in ids],
            "target_treeids": [0] * len(leaves),
            "target_nodeids": leaves,
            "target_ids": [0] * len(leaves),
            "target_weights": [float(each) for each in leaves],
        }
        table = {"keys_int64s": leaves[1:], "values_floats": random.normal(size=len(leaves) - 1)}
        leaf, number, depth = (f"{word}{tree}" for word in ("leaf", "number", "depth"))
        nodes += [
            make_node("TreeEnsembleRegressor", ["x"], [leaf], domain=ML, n_targets=1, **lists),
            make_node("Cast", [leaf], [number], to=TensorProto.INT64),
            make_node("LabelEncoder", [number], [depth], domain=ML, default_float=9.0, **table),
        ]
    nodes.append(make_node("Sum", [f"depth{tree}" for tree in range(12)], ["y"]))
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        for name, width in (("x", 3), ("y", 1))
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(ML, 3)]
    graph = helper.make_graph(nodes, "forest", [x], [y])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    check_model(model, [WITH_GAPS], way, dump_ir=tmp_path)
    assert next(tmp_path.glob("*-stack-twins.mlir")).read_text().count("nn.scan") == 1
