"""Ways to break the compiler at a known place, so that its tools have something to find."""

from dataclasses import replace

from rosec.dialects import kernel, loop, scalar
from rosec.dialects.base import node_of
from rosec.frontend.onnx import table as onnx_table
from rosec.frontend.tflite import table as lite_table
from rosec.passes import PASSES, rewriting


def after_pass(monkeypatch, name, damage):
    """The pass ends with `damage(module)`."""
    sound = PASSES[name].apply

    def apply(self, context, module):
        sound(self, context, module)
        damage(module)

    monkeypatch.setattr(PASSES[name], "apply", apply)


def at_node(module, node, kind):
    return [op for op in module.walk() if isinstance(op, kind) and node in node_of(op).split(", ")]


def squaring(node):
    """Whatever computes this node stores the square of its values."""

    def damage(module):
        for store in at_node(module, node, kernel.StoreOp | loop.StoreOp):
            square = scalar.ApplyOp("mul", [store.value, store.value])
            store.operands[0] = rewriting.insert_before(store, square).result

    return damage


def overreaching(node):
    """Its loads are one element too far along."""

    def damage(module):
        for load in at_node(module, node, loop.LoadOp):
            rewriting.replace(load, loop.LoadOp(load.buffer, load.indices[0] + 1))

    return damage


def _spoilt(operator, spoil):
    def build(*inputs, **attributes):
        return spoil(operator.build(*inputs, **attributes))

    build.__wrapped__ = operator.build
    return replace(operator, build=build)


def in_onnx_operator(monkeypatch, name, spoil):
    table = onnx_table._table()
    monkeypatch.setitem(table, ("", name), [_spoilt(each, spoil) for each in table["", name]])


def in_lite_operator(monkeypatch, name, spoil):
    table = lite_table.operators()
    monkeypatch.setitem(table, name, _spoilt(table[name], spoil))
