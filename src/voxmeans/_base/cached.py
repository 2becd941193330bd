"""`functools.cached_property` as it is from Python 3.12 on.

In 3.11, all instances share one lock: fits on two threads would wait for each other, and so would
the blocks of one.
"""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    if not TYPE_CHECKING:  # the types are the parent's

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
