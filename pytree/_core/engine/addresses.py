"""Finding ties inside torch.compile. This uses its private names, and fails loudly without them."""

import sys
from collections.abc import Callable
from typing import Any

from .compiling import P, R, run_while_tracing, traced_as

# The function that `traced_by_storage` is about to run, and then its result.
_handed_over: list[Any] = []


def traced_by_storage(pattern: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let torch.compile use a function that reads the addresses in some columns of values.

    A graph has no addresses. But the fake tensors of a trace share storage as the real ones do, so
    the function runs on those. The graph is then kept for inputs that give the same `pattern`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @run_while_tracing
        def announce() -> None:
            _handed_over[:] = [function, pattern]

        def stand_in(columns: Any) -> Any:
            announce()
            sys.modules["torch._dynamo.comptime"].comptime(_run_on_fake_tensors)
            return _result()

        traced_as(function, stand_in)
        return function

    return decorate


@run_while_tracing
def _result() -> Any:
    return _handed_over.pop()


def _run_on_fake_tensors(context: Any) -> None:
    function, pattern = _handed_over
    inputs = {}

    def stand_in(variable: Any) -> Any:
        variable = variable.realize()
        if not variable.is_tensor():
            return variable.as_python_constant() if variable.is_python_constant() else variable
        if variable.source is not None:
            inputs[variable.source.name] = variable.source
        return variable.as_proxy().node.meta["example_value"]

    columns = context.get_local("columns")._i_will_not_complain_if_bc_breaks_VariableTracker()
    fakes = [[stand_in(item) for item in column.items] for column in columns.items]
    _handed_over[:] = [tuple(function(fakes))]
    if len(inputs) > 1:
        _guard(pattern, inputs)


def _guard(pattern: Any, inputs: dict[str, Any]) -> None:
    """Have torch compile again if `pattern` gives something else for these inputs."""
    read = compile(f"[{', '.join(inputs)}]", "<inputs>", "eval")  # torch's own names, as L['x']

    def install(builder: Any, _: Any) -> None:
        names = {**sys.modules["torch._dynamo.guards"]._get_closure_vars(), "G": builder.scope["G"]}
        expected = pattern(eval(read, {**names, "L": builder.scope["L"]}))
        builder.guard_manager.root.add_epilogue_lambda_guard(
            lambda local: pattern(eval(read, {**names, "L": local})) == expected,
            ["the same tensors share memory"],
            None,
        )

    source = next(iter(inputs.values()))
    sys.modules["torch._dynamo.guards"].install_guard(source.make_guard(install))
