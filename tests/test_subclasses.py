"""A method that adapts at test time shares its base's training only while it trains the same."""

from dataclasses import dataclass

import pytest

from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.ttt import TTT
from rl_adapter.methods.adapter import Adapter
from rl_adapter.methods.inferred import MemoryAdapter
from support import FIXTURES, run
from transferbench import UsageError
from transferbench.control import Part, composed
from transferbench.storage.store import Store


class DoubledLoss(TTT):
    def objective(self, model, inputs, labels, rng):
        loss, _ = super().objective(model, inputs, labels, rng)
        return 2 * loss, {"loss": 2 * loss}


@dataclass(frozen=True, kw_only=True)
class MoreTestSteps(TTT):
    test_steps: int = 2


class OtherActor(Adapter):
    def actor(self, task):
        raise UsageError("the subclass's actor was asked for")


@composed
class WithOtherActor(MemoryAdapter):
    told_method = Part(OtherActor)


class WithMisplacedActor(MemoryAdapter):
    actor = OtherActor.actor


class WithOtherLearner(MemoryAdapter):
    def learner(self, task, trainer, steps):
        raise UsageError("the subclass's learner was asked for")


def test_a_change_at_test_time_alone_still_shares_the_training():
    assert MoreTestSteps(lr=0.5).training() == FineTune(lr=0.5)
    assert MemoryAdapter(actor_lr=0.5).training() == Adapter(actor_lr=0.5)


def test_an_overridden_objective_is_the_one_that_is_trained(tmp_path):
    def register(registry):
        registry.add_method("nlp", "doubled", DoubledLoss)

    options = ("--suite", "nlp", "--model", FIXTURES / "tiny_bert", "--seeds", 1, "--steps", 1)
    assert run(tmp_path, *options, "--methods", "finetune,doubled", plugins=[register]) == 0
    losses = {
        folder.config()["method"]: record["value"]
        for folder in Store(tmp_path).folders()
        for record in folder.records()
        if (record["split"], record["metric"]) == ("train", "loss")
    }
    assert losses["doubled"] == pytest.approx(2 * losses["finetune"])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (WithOtherActor, "the subclass's actor was asked for"),
        (WithOtherLearner, "the subclass's learner was asked for"),
        (WithMisplacedActor, "defines `actor`, which only Adapter would use"),
    ],
)
def test_no_override_of_an_inferring_method_is_silently_ignored(tmp_path, capsys, method, message):
    plugins = [lambda registry: registry.add_method("rl", "other", method)]
    assert run(tmp_path, "--suite", "rl", "--methods", "other", plugins=plugins) != 0
    assert message in "".join(capsys.readouterr())
