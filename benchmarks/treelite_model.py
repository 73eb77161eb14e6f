"""An ONNX regression ensemble as a Treelite model, which tl2cgen compiles."""

from itertools import groupby
from typing import Any

import onnx
from treelite import model_builder


def ensemble_of(model: onnx.ModelProto, features: int) -> Any:
    node = model.graph.node[0]
    if node.op_type != "TreeEnsembleRegressor":
        raise NotImplementedError("it takes only trees")
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}

    def rows(prefix: str, *columns: str) -> Any:
        return zip(*(settings[f"{prefix}_{column}"] for column in columns), strict=True)

    leaves = {(t, n): value for t, n, value in rows("target", "treeids", "nodeids", "weights")}
    count = len({*settings["nodes_treeids"]})
    builder = model_builder.ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=model_builder.Metadata(features, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=model_builder.TreeAnnotation(count, [0] * count, [0] * count),
        postprocessor=model_builder.PostProcessorFunc("identity"),
        base_scores=settings.get("base_values", [0.0]),
    )
    columns = ("treeids", "nodeids", "featureids", "values", "truenodeids", "falsenodeids")
    for tree, nodes in groupby(rows("nodes", *columns), key=lambda row: row[0]):
        builder.start_tree()
        for _, key, feature, threshold, left, right in nodes:
            builder.start_node(key)
            if (tree, key) in leaves:
                builder.leaf(leaves[tree, key])
            else:
                children = {"left_child_key": left, "right_child_key": right}
                builder.numerical_test(
                    feature, threshold, default_left=False, opname="<=", **children
                )
            builder.end_node()
        builder.end_tree()
    return builder.commit()
