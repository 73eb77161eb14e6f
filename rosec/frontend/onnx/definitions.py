"""What a node means: an operator of the table, a function of the model, or one of ONNX's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto
from onnx.defs import OpSchema, SchemaError
from onnx.shape_inference import InferenceError

from rosec.building.builder import check
from rosec.building.tensor import Tensor
from rosec.errors import RosecError
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.order import describe
from rosec.frontend.onnx.table import (
    ML,
    OLDEST_OPSET,
    QONNX,
    Operator,
    find_operator,
    find_schema,
    has_body,
)

Opsets: TypeAlias = Mapping[str, int]
Functions: TypeAlias = Mapping[tuple[str, str, str], FunctionProto]
"""By domain, name and overload."""


_OTHER_NAMES = {"ai.onnx": "", "finn.custom_op.general": QONNX, "onnx.brevitas": QONNX}


@dataclass(frozen=True)
class Definition:
    meaning: Operator | FunctionProto | OpSchema
    opset: int
    defaults: Mapping[str, AttributeProto]
    """The values of attributes that the node leaves out."""


def _domain(name: str) -> str:
    return _OTHER_NAMES.get(name, name)


def opsets_of(owner: onnx.ModelProto | FunctionProto) -> dict[str, int]:
    opsets = {_domain(entry.domain): entry.version for entry in owner.opset_import}
    opsets.setdefault(QONNX, 1)  # Its own tools need no import of it.
    newest = {"": onnx.defs.onnx_opset_version(), ML: onnx.defs.onnx_ml_opset_version()}
    for domain, version in opsets.items():
        check(
            version <= newest.get(domain, version),
            f"opset {version} of {domain or 'ai.onnx'} is newer than the newest known, "
            f"{newest.get(domain)}; export with an older opset, or upgrade the onnx package",
        )
    return opsets


def find(
    node: NodeProto, attributes: Mapping[str, AttributeProto], opsets: Opsets, functions: Functions
) -> Definition:
    """The node's definition, if that accounts for all of its attributes and inputs."""
    domain, name = _domain(node.domain), node.op_type
    if (function := functions.get((node.domain, name, node.overload))) is not None:
        defaults = {default.name: default for default in function.attribute_proto}
        _check_attribute_names(attributes, {*function.attribute, *defaults})
        return Definition(function, 0, defaults)
    check(domain in opsets, f"the model imports no opset of domain '{domain or 'ai.onnx'}'")
    opset = opsets[domain]
    schema, operator = find_schema(domain, name, opset), find_operator(domain, name, opset)
    if schema is not None:
        _check_schema(node, attributes, schema)
    if not domain and opset < OLDEST_OPSET:
        # An operator that has not changed since means what it does in the oldest opset.
        later = find_schema(domain, name, OLDEST_OPSET)
        check(
            schema and later and schema.since_version == later.since_version,
            f"opset {opset} is too old; convert the model to {OLDEST_OPSET} or later "
            "with onnx.version_converter",
        )
    defaults = _defaults(domain, name, opset)
    if operator is not None:
        if not operator.forwards_attributes:
            _check_attribute_names(attributes, set(operator.parameters) - {"opset", "outputs"})
        return Definition(operator, opset, defaults)
    if schema is not None and has_body(schema):
        return Definition(schema, opset, defaults)
    raise RosecError(_why_unsupported(domain, name, opset, schema))


@cache
def _defaults(domain: str, name: str, opset: int) -> dict[str, AttributeProto]:
    schema = find_schema(domain, name, opset)
    values = {key: a.default_value for key, a in schema.attributes.items()} if schema else {}
    return {key: value for key, value in values.items() if value.type != AttributeProto.UNDEFINED}


def _why_unsupported(domain: str, name: str, opset: int, schema: OpSchema | None) -> str:
    if domain == "com.microsoft.nchwc":
        return (
            "ONNX Runtime laid this layer out for one processor; use the original model, "
            "or save it at the level ORT_ENABLE_EXTENDED"
        )
    if schema is None and domain not in ("", ML):
        return (
            f"the operator of custom domain '{domain}' has no definition; "
            "export it as standard operators, or as a function in the model"
        )
    if schema is None:
        return f"opset {opset} has no such operator"
    if name == "ImageDecoder":
        return "image files are not decoded; pass the pixels as an input"
    return "the operator is not supported; docs/operators.md lists those that are"


def _check_attribute_names(attributes: Mapping[str, AttributeProto], known: set[str]) -> None:
    if unknown := [f"'{name}'" for name in attributes if name not in known]:
        raise RosecError(f"attribute {', '.join(unknown)} is not supported")


def _check_schema(
    node: NodeProto, attributes: Mapping[str, AttributeProto], schema: OpSchema
) -> None:
    declared: dict[str, Any] = schema.attributes
    _check_attribute_names(attributes, set(declared))
    for name, attribute in declared.items():
        if name in attributes:
            wanted = attribute.type.name.lower()
            check(
                attributes[name].type == attribute.type.value, f"'{name}' must be of type {wanted}"
            )
        else:
            check(not attribute.required, f"attribute '{name}' is missing")
    check(len(node.input) <= schema.max_input, f"it takes at most {schema.max_input} inputs")
    for position, formal in enumerate(schema.inputs):
        if formal.option == OpSchema.FormalParameterOption.Single:
            check(any(node.input[position : position + 1]), f"input '{formal.name}' is missing")


def unsupported_inside(node: NodeProto, opsets: Opsets, functions: Functions) -> list[str]:
    """The faults in the subgraphs and functions of a node that cannot be built."""
    faults, pending, seen = [], [(node, opsets)], set()
    while pending:
        outer, opsets = pending.pop()
        for inner in all_nodes([outer]):
            key = (inner.domain, inner.op_type, inner.overload)
            if key in functions and key not in seen:
                seen.add(key)
                own = {**opsets, **opsets_of(functions[key])}
                pending += [(part, own) for part in functions[key].node]
            try:
                find(inner, {a.name: a for a in inner.attribute}, opsets, functions)
            except RosecError as error:
                faults.append(f"{describe(inner)}: {error}")
    return faults


def body(
    definition: Definition,
    node: NodeProto,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[object],
) -> FunctionProto:
    """The function that a node calls. ONNX writes some of its own to suit the node."""
    if isinstance(definition.meaning, FunctionProto):
        return definition.meaning
    schema: Any = definition.meaning
    plain, tailored = (
        schema.function_opset_versions,
        schema.context_dependent_function_opset_versions,
    )
    versions = [*plain, *tailored]
    version = max((v for v in versions if v <= definition.opset), default=min(versions))
    if version in tailored:
        call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [_type_proto(value).SerializeToString() for value in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), types
            )
        except (RuntimeError, ValueError, IndexError, SchemaError, InferenceError) as error:
            raise RosecError(f"ONNX does not define it for these operands: {error}") from None
    else:
        text = schema.get_function_with_opset_version(version)
    function: FunctionProto = FunctionProto.FromString(text)
    check(function.node, "ONNX does not define it for these inputs; fixing their shapes may help")
    return function


def _type_proto(value: object) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    shape = [dim if isinstance(dim, int) else str(dim) for dim in value.shape]
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_type_proto(code, shape)
