"""LLVM's three advisors as a Gymnasium environment. It needs the `gym` extra."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from llearn.core import Module, Project, Toolchain, UserError, find_toolchain
from llearn.policy.compile.builder import Build, Builder
from llearn.policy.compile.objects import Elf
from llearn.policy.observe.channel import Observation, Session
from llearn.policy.plugin import Advisor, load_plugin
from llearn.policy.search.objectives.spill_cost import log_ratio

Tensors = dict[str, np.ndarray]
_LARGEST = 1e12
_PRIORITY_STEPS = 1 << 24
_SLOTS = 33


class CompilerEnv(gymnasium.Env[Any, Any]):
    """An episode compiles one module of a project, and a step is one decision.

    An action is, for `priority`, a number from 0 to 1; for `eviction`, a preference for each slot,
    of which the greatest that is allowed counts; and for `inlining`, 0 or 1. The last step's reward
    is the log of LLVM's default cost over this one: of bytes for inlining, or else the mean over
    functions of their scores.
    """

    def __init__(
        self, project: Project, advisor: Advisor, toolchain: Toolchain | None = None
    ) -> None:
        self._advisor, self._toolchain = advisor, toolchain or find_toolchain()
        level = "-Oz" if advisor == "inlining" else "-O2"
        self._modules = [module.with_default_level(level) for module in project.llvm_modules()]
        self._defaults: dict[str, Build] = {}
        self._session: Session | None = None
        self._start(list(range(len(self._modules))))
        self.close()
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-_LARGEST, _LARGEST, v.shape) for name, v in self._tensors().items()}
        )
        slots = _SLOTS if advisor == "eviction" else 1
        self.action_space = (
            spaces.Discrete(2) if advisor == "inlining" else spaces.Box(0, 1, (slots,))
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Tensors, dict[str, Any]]:
        """Start on a random module that has decisions to make."""
        super().reset(seed=seed)
        self._start(self.np_random.permutation(len(self._modules)).tolist())
        return self._tensors(), self._info()

    def step(self, action: Any) -> tuple[Tensors, float, bool, bool, dict[str, Any]]:
        """Make one decision."""
        if not self._session:
            raise UserError("No episode is under way.", "Call `reset`.")
        try:
            self._session.reply(self._decision(action))
            if following := next(self._observations, None):
                self._observation = following
                return self._tensors(), 0.0, False, False, self._info()
            reward = self._reward(self._session.result())
        except BaseException:
            self.close()
            raise
        self.close()
        return self._tensors(), reward, True, False, self._info()

    def close(self) -> None:
        """End the compile, if one runs."""
        if self._session:
            self._session.close()
        self._session = None

    def _start(self, order: list[int]) -> None:
        for number in order:
            self.close()
            self._module: Module = self._modules[number]
            self._session = Session(self._module, self._advisor, self._toolchain)
            self._observations: Iterator[Observation] = iter(self._session)
            if first := next(self._observations, None):
                self._observation = first
                return
        self.close()
        raise UserError(
            f"No module compiles and needs {self._advisor} decisions.", "Give more code."
        )

    def _decision(self, action: Any) -> int:
        values = np.asarray(action, np.float64)
        fits = values.size == np.prod(self.action_space.shape or 1) and np.all(
            (values >= 0) & (values <= 1)
        )
        if not fits or (self._advisor == "inlining" and values.item() not in (0, 1)):
            raise UserError(f"{action!r} is no action.", f"Give one in {self.action_space}.")
        if self._advisor == "eviction":
            return int(np.where(self._observation["mask"], values.ravel(), -1).argmax())
        return int(values.item() * (_PRIORITY_STEPS if self._advisor == "priority" else 1))

    def _tensors(self) -> Tensors:
        names = self._observation.tensors.dtype.names or ()
        arrays = {name: np.array(self._observation[name], np.float32, ndmin=1) for name in names}
        return {name: np.nan_to_num(v).clip(-_LARGEST, _LARGEST) for name, v in arrays.items()}

    def _info(self) -> dict[str, Any]:
        return {"module": self._module.name, "function": self._observation.function}

    def _reward(self, build: Build) -> float:
        if self._module.name not in self._defaults:
            builder = Builder(self._toolchain, load_plugin(self._toolchain))
            self._defaults[self._module.name] = builder.build(self._module, None)
        default = self._defaults[self._module.name]
        if self._advisor == "inlining":
            return log_ratio(*(Elf(each.output).size().allocated for each in (default, build)))
        scores = build.report.scores
        return float(
            np.mean([log_ratio(s.score, scores[f].score) for f, s in default.report.scores.items()])
        )
