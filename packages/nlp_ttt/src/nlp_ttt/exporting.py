"""`transferbench export`: a run's model as a folder that transformers loads."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from nlp_ttt.heads import TwoHeads
from nlp_ttt.predictor import model_of, open_text_run, task_of
from nlp_ttt.problems import Regression
from transferbench import UsageError
from transferbench.registry import Plugin
from transferbench.storage.files import user_path
from transferbench.storage.store import TEST_PHASE


def export(flags: dict[str, Any], plugins: tuple[Plugin, ...]) -> None:
    out = user_path(flags["dir"]).absolute()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists already. Give a new folder, or an empty one.")
    saved = open_text_run(flags["run"], "cpu", plugins)
    task = task_of(saved, {})
    model = model_of(saved, task)
    if type(model.network).forward is not TwoHeads.forward:
        raise UsageError("this run's head is not one of transformers', so it cannot be exported.")
    network, problem = model.network.supervised, model.problem
    if problem.classes and not task.pretrained.has_head_for(problem):
        network.config.id2label = dict(enumerate(map(str, problem.classes)))
        network.config.label2id = {name: index for index, name in network.config.id2label.items()}
    if isinstance(problem, Regression):
        network.config.problem_type = "regression"  # Otherwise a pipeline applies a sigmoid.
    tokenizer = task.pretrained.tokenizer(problem.by_word)
    tokenizer.model_max_length = task.pretrained.longest_input or task.longest_input
    out.parent.mkdir(parents=True, exist_ok=True)
    # Written beside its place and then moved, so that a failure leaves no half of a model.
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=out.parent) as scratch:
        network.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        out.mkdir(exist_ok=True)
        for path in Path(scratch).iterdir():
            shutil.move(path, out)
    print(f"Model: {out}")
    if TEST_PHASE in saved.state:
        print("It does not adapt at test time. `transferbench predict` on the run does.")
