"""Makes the parameters that firmware trains a state, which the library keeps in RAM.

Every other parameter is a plain constant from here on, so its layer is folded, packed and given a
microkernel as it would be without `--train`.
"""

import json
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.interface import Interface
from rosec.passes.levels import Level
from rosec.passes.nn.derivatives.freezing import trained_part
from rosec.passes.nn.states import add_held_state
from rosec.passes.rewriting import building_before, forward
from rosec.trained_parameters import MANIFEST_KEY, PARAMETERS, VALUES


@dataclass(frozen=True)
class KeepParameters(ModulePass):
    """Read each trained parameter from one flat state, and make the others plain constants."""

    name = "keep-parameters"
    takes = (Level.NN,)

    frozen: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (parameters := Interface.of(op).parameters) is None:
            return
        trained = trained_part(parameters, self.frozen)
        flat = Tensor(add_held_state(op, PARAMETERS, VALUES, trained.first_values))
        for constant in [each for each in op.walk() if isinstance(each, nn.ConstantOp)]:
            number, type = nn.parameter_number(constant.result), constant.type
            if number is not None and number in trained.offsets:
                with building_before(constant):
                    part = flat.slice(0, trained.offsets[number], type.size)
                    value = part.reshape(type.shape).cast(type.dtype).value
                forward(constant, [value])
        nn.embed_parameters(op)
        interface = Interface.of(op)
        extras = json.loads(interface.extras) | {MANIFEST_KEY: trained.description()}
        replace(interface, extras=json.dumps(extras)).attach(op)
