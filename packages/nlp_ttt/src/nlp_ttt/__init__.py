"""Suite `nlp`: test-time training of BERT by masked language modelling (MLM).

The names below are its public Python interface. They load on first use, so that the command line
starts without torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nlp_ttt.adaptation.frozen import Frozen
    from nlp_ttt.adaptation.target import Target
    from nlp_ttt.methods.setwise import SetwiseMethod
    from nlp_ttt.methods.testtime import TestTimeMethod
    from nlp_ttt.model import TextModel
    from nlp_ttt.predictor import Predictor, load

__all__ = ["Frozen", "Predictor", "SetwiseMethod", "Target", "TestTimeMethod", "TextModel", "load"]

_HOMES = {
    "Frozen": "adaptation.frozen",
    "Predictor": "predictor",
    "SetwiseMethod": "methods.setwise",
    "Target": "adaptation.target",
    "TestTimeMethod": "methods.testtime",
    "TextModel": "model",
    "load": "predictor",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
