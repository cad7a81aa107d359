"""Prints the cards of a get_models_json.py as JSON: list_models.py FILE [CARD...]

Given cards of an earlier listing, it completes and prints just those, in their order.
"""

import dataclasses
import importlib.util
import json
import os
import sys
import types
from typing import Any, Dict, List


@dataclasses.dataclass
class CustomModel:
    name: str
    dockerfile: str = ""
    dockercontext: str = ""
    scripts: str = ""
    url: str = ""
    cred: str = ""
    owner: str = ""
    data: str = ""
    n_gpus: str = "-1"
    timeout: int = 7200
    training_precision: str = ""
    tags: List[str] = dataclasses.field(default_factory=list)
    args: str = ""
    multiple_results: str = ""
    skip_gpu_arch: str = ""

    def to_dict(self) -> Dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def update_model(self) -> None:
        pass


def stand_in_for_madengine() -> None:
    for name in ("", ".utils", ".utils.discover_models", ".tools", ".tools.discover_models"):
        module = types.ModuleType("madengine" + name)
        module.__dict__.update(__path__=[], CustomModel=CustomModel)
        sys.modules[module.__name__] = module
        parent, _, child = module.__name__.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)


def take(card: Dict[str, Any], models: List[Any]) -> Any:
    """The order of a listing may differ from one process to the next, as a set's does."""
    named = [at for at, model in enumerate(models) if model.to_dict()["name"] == card["name"]]
    if len(named) > 1:
        named = [at for at in named if json.loads(json.dumps(models[at].to_dict(), default=str)) == card]
    if not named:
        sys.exit(f"list_models() gave the model {card['name']} once, but not when it was called again")
    return models.pop(named[0])


def main() -> None:
    # Whatever the file prints must not mix with the answer.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    stand_in_for_madengine()
    path = os.path.abspath(sys.argv[1])
    sys.path.insert(0, os.path.dirname(path))
    spec = importlib.util.spec_from_file_location("get_models_json", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    models = list(module.list_models())
    if sys.argv[2:]:
        models = [take(json.loads(card), models) for card in sys.argv[2:]]
        for model in models:
            model.update_model()
    with answer:
        json.dump([model.to_dict() for model in models], answer, default=str)


main()
