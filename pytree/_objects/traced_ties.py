"""Finding ties inside torch.compile. This needs its private names, or else breaks the graph."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from .._arrays.libraries import version
from .._core.engine.compiling import P, R, run_while_tracing, tracing

_OLDEST = (2, 11)  # the first torch whose guards are installed as below
# The function that `traced_by_storage` is about to run, and then its result.
_handed_over: list[Any] = []


def traced_by_storage(pattern: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let torch.compile use a function that reads the addresses in some columns of values.

    A graph has no addresses. But the fake tensors of a trace share storage as the real ones do, so
    the function runs on those. The graph is then kept for inputs that give the same `pattern`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @run_while_tracing
        def announce() -> bool:
            _handed_over[:] = [function, pattern]
            return version("torch") >= _OLDEST and hasattr(_dynamo("comptime"), "comptime")

        @functools.wraps(function)
        def call(columns: Any) -> Any:
            if not tracing():
                return function(columns)  # type: ignore[call-arg]
            if announce():
                sys.modules["torch._dynamo.comptime"].comptime(_run_on_fake_tensors)
                result = _result()
                if result is not None:
                    return result
            return sys.modules["torch"].compiler.disable(function)(columns)

        return call  # type: ignore[return-value]

    return decorate


def _dynamo(name: str) -> Any:
    return sys.modules.get(f"torch._dynamo.{name}")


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

    try:
        columns = context.get_local("columns")._i_will_not_complain_if_bc_breaks_VariableTracker()
        fakes = [[stand_in(item) for item in column.items] for column in columns.items]
        _handed_over[:] = [function(fakes)]
        if len(inputs) > 1:
            _guard(pattern, inputs)
    except (AttributeError, KeyError, TypeError):  # a private name has gone or changed
        _handed_over[:] = [None]


def _guard(pattern: Any, inputs: dict[str, Any]) -> None:
    """Have torch compile again if `pattern` gives something else for these inputs."""
    read = compile(f"[{', '.join(inputs)}]", "<inputs>", "eval")  # torch's own names, as L['x']
    known = _dynamo("guards")._get_closure_vars()

    def install(builder: Any, _: Any) -> None:
        try:
            names = {**known, "G": builder.scope["G"]}
            expected = pattern(eval(read, {**names, "L": builder.scope["L"]}))
            builder.guard_manager.root.add_epilogue_lambda_guard(
                lambda local: pattern(eval(read, {**names, "L": local})) == expected,
                ["the same tensors share memory"],
                None,
            )
        except (AttributeError, KeyError, NameError, TypeError) as error:  # too late for a break
            raise RuntimeError(
                f"pytree cannot keep ties inside torch.compile with torch "
                f"{sys.modules['torch'].__version__}. Call the map outside the compiled function."
            ) from error

    source = next(iter(inputs.values()))
    _dynamo("guards").install_guard(source.make_guard(install))
