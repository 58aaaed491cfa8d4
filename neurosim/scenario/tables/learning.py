"""The `[learning]` table: the algorithm A of the paper's dynamic forgetting network (N, φ, A)."""

from typing import Self

from pydantic import model_validator

from neurosim.errors import InputError, refusal
from neurosim.scenario.settings import Code, Count, Key, Number, Settings, python_object
from neurosim.scenario.tables.forgetting import CURVE_KEYS, Forgetting


class Learning(Settings):
    """What each practice does to the weights of the network as it stands: gradient steps, or your own function.

    >>> Learning(steps=5, rate=0.1).function is None
    True
    """

    steps: Count | None = Key(None, "the steps of gradient descent in each practice.", ge=1, le=100_000)
    rate: Number | None = Key(None, "the learning rate of those steps.", gt=0, le=1e6)
    function: Code | str | None = Key(
        None, "a Python function that takes a `Lesson` and changes its weights, in place of those steps."
    )

    exclusive_keys = (("function", "steps"), ("function", "rate"))

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for key in ("steps", "rate") if self.function is None else ():
            if getattr(self, key) is None:
                raise InputError(f"learning.{key} is missing. Give `steps` and `rate`, such as 5 and 0.1.")
        return self

    def check(self, forgetting: Forgetting, layers: int) -> None:
        """Refuse what a network that relearns cannot do."""
        python_object("learning.function", self.function)
        clashing = list(filter(forgetting.departs, ("noise", "compensate_bias", "unit", "bias_drop", *CURVE_KEYS)))
        if any(decays != {"a"} for decays in forgetting.decays_in(layers)):
            clashing.append("decays")
        for key in clashing:
            problem = "cannot go with [learning], which takes neurons as whole, lost or scaled. Remove one of the two."
            raise refusal(f"forgetting.{key}", getattr(forgetting, key), problem)
