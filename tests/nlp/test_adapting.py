"""The text track's methods: worked by hand, held to plain loops, and kept from any label."""

import copy
import math
import random
from dataclasses import dataclass, field, replace

import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

import nlp_ttt
from checkpoints import TAGS, WORDS, Given, checkpoint
from nlp_ttt.adaptation.lexicon import Lexicon
from nlp_ttt.adaptation.online import entropies
from nlp_ttt.evaluation import collapse
from nlp_ttt.methods import lame, prior
from nlp_ttt.methods.self_training import most_confident
from nlp_ttt.methods.t3a import Prototypes
from nlp_ttt.problems import Answer, Classification, Entities
from nlp_ttt.task import Split
from nlp_ttt.track.shifts import CANDIDATES, SHIFTS
from support import assert_close, fit, interrupt, train, trainer
from transferbench import UsageError
from transferbench.registry import discover

METHODS = discover().shelf("nlp").methods
KINDS = {"classifier": "imdb", "tagger": "crossner", "reader": "reddit", "gpt2": "gsm8k"}
ADAPTING = [
    (kind, name)
    for kind, shift in KINDS.items()
    for name in SHIFTS[shift].checkpoint.methods
    if name in CANDIDATES
]
SMALL = {"arrival": 4, "online": True, "maskings": 1, "opening_tokens": 2, "margin": 1}


@dataclass(frozen=True, kw_only=True)
class WithExtras(Given):
    pool: list = field(default_factory=list, compare=False)
    source: list = field(default_factory=list, compare=False)

    def load(self, data_dir):
        return super().load(data_dir)._replace(unlabelled=[text for text, _ in self.pool])

    def source_examples(self):
        return Split.of(self.source)

    def target_examples(self):
        return Split.of(self.pool)


def examples(kind, count, seed):
    rng, found = random.Random(seed), []
    for _ in range(count):
        words = rng.choices([*WORDS, "pools"], k=rng.randint(4, 8))
        text, answer = " ".join(words), rng.choice(words)
        found.append(
            {
                "classifier": ((text,), rng.choice(("shut", "free"))),
                "tagger": (tuple(words), rng.choices(("O", "B-PER", "B-LOC"), k=len(words))),
                "reader": (("who is in?", text), [(answer, text.find(answer))]),
                "gpt2": ((text,), None),
            }[kind]
        )
    return found


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    heads = {
        "classifier": {"head": "SequenceClassification", "labels": ("shut", "free")},
        "tagger": {"head": "TokenClassification", "labels": TAGS},
        "reader": {"head": "QuestionAnswering"},
        "gpt2": {"family": "gpt2", "head": "CausalLM"},
    }
    parent = checkpoint(tmp_path_factory.mktemp("parent"), seed=1)
    return {
        kind: WithExtras(
            model=checkpoint(tmp_path_factory.mktemp(kind), **options),
            parent=None if kind == "gpt2" else parent,
            examples={"shifted": examples(kind, 12, 0)},
            pool=examples(kind, 8, 1),
            source=examples(kind, 12, 2),
        )
        for kind, options in heads.items()
    }


def method_of(name, trial=-1, **settings):
    """At its largest candidate, unless told otherwise."""
    values = {**SMALL, "diagnosed": 0}
    if name in ("ttt", "dynamic"):
        del values["arrival"]
    if name in CANDIDATES:
        values[CANDIDATES[name].setting] = CANDIDATES[name].values[trial]
    return METHODS[name].load().from_values(values | settings)


@pytest.fixture(scope="module")
def untrained(tasks):
    return {kind: train(method_of("source"), task, 0)[0] for kind, task in tasks.items()}


def answers(method, trained):
    method.check(trained.task)
    phase, steps = method.test_phase(trained, trainer())
    step = 0
    while step < steps:
        step += phase.update(step).steps
    return phase.chosen_answers()["shifted"]


def numbers(found):
    """Of each answer, all that moves when the model does."""
    return [list(answer.confidences) or [answer.prediction] for answer in found]


def assert_same(first, second):
    for one, other in zip(numbers(first), numbers(second), strict=True):
        assert one == pytest.approx(other, abs=1e-4)


def with_data(trained, shifted, **extras):
    """The same model on other data."""
    task = replace(trained.task, examples={"shifted": shifted}, **extras)
    task.__dict__["pretrained"] = trained.task.pretrained
    task.__dict__["mlm_source"] = trained.task.mlm_source
    return type(trained)(trained.model, task, 0)


@pytest.mark.parametrize(("kind", "name"), ADAPTING)
def test_a_method_sees_no_target_label_and_no_more_text_than_it_declares(untrained, kind, name):
    trained, method = untrained[kind], method_of(name)
    shifted, weights = trained.task.examples["shifted"], trained.model.network.state_dict()
    before, found = copy.deepcopy(weights), answers(method, trained)
    assert all(torch.equal(before[key], weights[key]) for key in before)
    assert_same(
        answers(method_of(name, trial=0), trained),
        trained.frozen.answers(trained.inputs["shifted"]),
    )

    def hidden(pairs):
        """A tagger's labels are cut with its texts, so they must still be lists."""
        return [(text, [None] * len(text)) for text, _ in pairs]

    blind = with_data(trained, hidden(shifted), pool=hidden(trained.task.pool))
    assert_same(answers(method, blind), found)
    if "the whole set" not in (sees := METHODS[name].sees):
        order = trained.order(len(shifted))
        kept = order[:8] if "a stream" in sees else order[-1:]
        others = examples(kind, len(shifted), 3)
        changed = [shifted[i] if i in kept else others[i] for i in range(len(shifted))]
        after = answers(method, with_data(trained, changed))
        assert_same([after[i] for i in kept], [found[i] for i in kept])


def plain(trained):
    """A copy of transformers' own model, and the stream."""
    inputs = trained.inputs["shifted"]
    order = trained.order(len(inputs))
    return copy.deepcopy(trained.model.network.supervised).eval(), [inputs[i] for i in order], order


def norms(network):
    layers = (layer for layer in network.modules() if isinstance(layer, torch.nn.LayerNorm))
    return [weight for layer in layers for weight in layer.parameters()]


def test_entropies_by_hand():
    found = entropies(torch.tensor([[0, 0], [0, math.log(3)]]))
    assert_close(found, torch.tensor([math.log(2), math.log(4) - 0.75 * math.log(3)]))


def test_online_tent_answers_and_then_takes_adams_step(untrained, monkeypatch):
    monkeypatch.setattr("nlp_ttt.adaptation.online._PIECE_TOKENS", 20)
    trained = untrained["classifier"]
    (network, stream, order), expected = plain(trained), []
    optimizer = torch.optim.Adam(norms(network), 0.01)
    for start in range(0, 12, 4):
        probabilities = network(
            **trained.model.tokenizer.pad(stream[start : start + 4])
        ).logits.softmax(1)
        expected += probabilities.amax(1).tolist()
        optimizer.zero_grad()
        torch.distributions.Categorical(probabilities).entropy().mean().backward()
        optimizer.step()
    found = answers(method_of("tent", step_sizes=0.01), trained)
    assert [found[i].confidences[0] for i in order] == pytest.approx(expected, abs=1e-5)


def test_sar_steps_on_confident_examples_from_the_sharpest_point_nearby(untrained):
    trained = untrained["classifier"]
    (network, stream, order), expected = plain(trained), []
    weights, pad = norms(network)[:8], trained.model.tokenizer.pad
    bound = entropies(network(**pad(stream)).logits).quantile(0.6).item()
    optimizer = torch.optim.SGD(weights, 0.1, momentum=0.9)
    for start in range(0, 12, 4):
        batch = pad(stream[start : start + 4])
        expected += (logits := network(**batch).logits).softmax(1).amax(1).tolist()
        reliable = entropies(logits) < bound
        ascent = torch.autograd.grad(entropies(logits)[reliable].mean(), weights)
        reach = 0.005 / torch.cat(ascent).norm()
        torch._foreach_add_([weight.data for weight in weights], ascent, alpha=reach)
        doubts = entropies(network(**batch).logits)[reliable]
        optimizer.zero_grad()
        doubts[doubts < bound].mean().backward()
        torch._foreach_add_([weight.data for weight in weights], ascent, alpha=-reach)
        optimizer.step()
    found = answers(method_of("sar", margin=bound / math.log(2), radius=0.005), trained)
    assert [found[i].confidences[0] for i in order] == pytest.approx(expected, abs=1e-5)


def test_sar_starts_afresh_when_the_entropy_has_fallen_to_a_tenth(untrained):
    adapter = method_of("sar").adapter(untrained["classifier"].model, [])
    before = adapter.weights[0].clone()
    adapter.weights[0].data += 1
    for entropy in (0.5, *[0] * 21):  # 0.9 to the 22nd is the first power below a tenth.
        adapter._watch(entropy)
    assert not torch.equal(adapter.weights[0], before)
    adapter._watch(0)
    assert torch.equal(adapter.weights[0], before)


@pytest.mark.parametrize(("kind", "name"), [("classifier", "sar"), ("gpt2", "dynamic")])
def test_a_stream_resumes_with_its_optimiser(untrained, kind, name, tmp_path):
    trained, method = untrained[kind], method_of(name)
    options = {"checkpoint": tmp_path / "stream.safetensors", "checkpoint_seconds": 0}
    (stopped, steps), (resumed, _) = (method.test_phase(trained, trainer()) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        fit(trainer(), interrupt(stopped, 4), steps, evaluations=0, **options)
    fit(trainer(), resumed, steps, evaluations=0, **options)
    assert numbers(resumed.chosen_answers()["shifted"]) == numbers(answers(method, trained))


def token_bits(network, tokens):
    ids = torch.as_tensor(tokens.ids).long()
    return cross_entropy(network(ids[None]).logits[0, :-1], ids[1:], reduction="none") / math.log(2)


def adam_on_layers(network, rate):
    layers = [*network.transformer.h.parameters(), *network.transformer.ln_f.parameters()]
    return torch.optim.Adam(layers, rate)


def step(optimizer, bits):
    optimizer.zero_grad()
    (bits.mean() * math.log(2)).backward()
    optimizer.step()


def test_dynamic_scores_every_token_before_any_step_on_it(untrained):
    (network, stream, order), expected = plain(untrained["gpt2"]), []
    optimizer = adam_on_layers(network, 0.01)
    for tokens in stream:
        expected.append(token_bits(network, tokens).sum().item())
        step(optimizer, token_bits(network, tokens))
    found = answers(method_of("dynamic", step_sizes=0.01), untrained["gpt2"])
    assert [found[i].prediction for i in order] == pytest.approx(expected, rel=1e-4)


def test_ttt_nn_retrieves_by_an_opening_that_the_unadapted_model_pays_for(untrained):
    pool = [(("the pool was closed",), None), (("anna met paris today",), None)]
    shifted = [(("the pool met paris today",), None), (("the",), None)]
    trained = with_data(untrained["gpt2"], shifted, pool=pool)
    network, (long, short) = plain(trained)[0], trained.inputs["shifted"]
    opening, whole = token_bits(network, long)[:2].sum(), token_bits(network, short).sum()
    # The second text of the pool matches more of the whole, but none of the opening.
    (neighbour,) = trained.model.tokenizer.encode([pool[0][0]])
    step(adam_on_layers(network, 0.01), token_bits(network, neighbour))
    expected = [(opening + token_bits(network, long)[2:].sum()).item(), whole.item()]
    found = answers(method_of("ttt-nn", step_size=0.01, neighbours=1), trained)
    assert [answer.prediction for answer in found] == pytest.approx(expected, rel=1e-4)


def test_pool_tuned_learns_the_pool(untrained):
    text = (("the pool was closed today",), None)
    trained = with_data(untrained["gpt2"], [text], pool=[text] * 40)
    tuned, source = (answers(method_of("pool-tuned", step_size=s), trained)[0] for s in (0.02, 0))
    assert tuned.prediction < 0.8 * source.prediction


def test_the_references_follow_the_pools_labels(untrained):
    shifted = untrained["classifier"].task.examples["shifted"]
    for label, other in (("shut", "free"), ("free", "shut")):
        pool = [(text, label if index else other) for index, (text, _) in enumerate(shifted * 3)]
        trained = with_data(untrained["classifier"], shifted, pool=pool)
        for method in (method_of("commonest"), method_of("target-tuned", step_size=0.02)):
            assert {answer.prediction for answer in answers(method, trained)} == {label}


def test_features_are_what_the_last_layer_reads(untrained):
    for trained in (untrained["classifier"], untrained["tagger"]):
        frozen, inputs = trained.frozen, trained.inputs["shifted"]
        logits, features = map(torch.cat, frozen.outputs(inputs))
        assert_close(logits, torch.cat(trained.model.logits(inputs)))
        assert_close(logits, frozen.last_layer(features))


def test_prototypes_by_hand():
    prototypes = Prototypes(3 * torch.eye(2), 2 * torch.eye(2), most=2)
    logits = torch.tensor([[5.0, 0], [1, 0], [0, 1]])
    prototypes.add(torch.tensor([[3.0, 4], [4, 3], [0, 5]]), logits)
    # The first class drops its least sure feature, and sums (0.6, 0.8) and (1, 0).
    assert_close(prototypes.weights(), torch.tensor([[2 / 5**0.5, 1 / 5**0.5], [0, 1]]))


def test_lame_by_hand():
    graph = lame.nearest(torch.tensor([[1.0, 0], [9, 1], [0, 1]]), 1)
    assert graph.tolist() == [[1], [0], [1]]
    found = lame.corrected(torch.tensor([[0.0, 0], [50, 0], [0, 0.5]]), graph)
    assert_close(found[[0, 2]], torch.tensor([[1, 0], [1, 0.5]]))
    assert lame.nearest(torch.ones(1, 2), 5).shape == (1, 0)


def test_em_by_hand():
    """Each class gives its own kind of row 4 times in 5, and 0.8 × 0.75 + 0.2 × 0.25 is 0.65."""
    logits = torch.tensor([[0.8, 0.2]] * 13 + [[0.2, 0.8]] * 7).double().log()
    mix = prior.estimated_mix(logits, torch.tensor([0.5, 0.5]).double())
    assert mix.tolist() == pytest.approx([0.75, 0.25], abs=1e-5)


def test_calibration_by_hand():
    logits = torch.tensor([[6.0, 0]] * 10 + [[0, 6]] * 10).double()
    labels = torch.tensor([0] * 8 + [1] * 2 + [0] * 4 + [1] * 6)
    factor, biases = prior.calibration(logits, lambda rows: cross_entropy(rows, labels))
    first_class = (factor * logits + biases).softmax(1)[[0, -1], 0]
    assert first_class.tolist() == pytest.approx([0.8, 0.4], abs=1e-3)


def test_self_training_keeps_the_surer_half_of_each_class():
    pairs = [("a", 0.99), ("a", 0.97), ("b", 0.6), ("a", 0.98), ("b", 0.7), ("a", 0.96)]
    found = [Answer(label, confidences=[confidence]) for label, confidence in pairs]
    assert most_confident(Classification(("a", "b")), found, 0.5) == [0, 3, 4]


def test_self_training_makes_the_model_surer(untrained):
    trained = untrained["tagger"]
    before, after = (
        numbers(answers(method_of("self-training", step_size=size, confident_share=1), trained))
        for size in (0, 0.01)
    )
    assert sum(map(sum, after)) > 1.02 * sum(map(sum, before))


def test_the_mlm_vector_is_the_parents_change_and_scales(untrained):
    """One step of Adam moves every weight that has a gradient by the rate."""
    trained, settings = untrained["classifier"], {"step_size": 0.01, "mlm_tokens": 1, "scale": 0.5}
    inputs = trained.inputs["shifted"]
    target = nlp_ttt.Target([], inputs, [], Split([], []))
    moved = method_of("mlm-vector", **settings).retrained(trained.frozen, target).network.supervised
    old = dict(trained.model.network.supervised.named_parameters())
    for name, weight in moved.named_parameters():
        change = (weight - old[name]).abs().max().item()
        if "key.bias" not in name:  # A softmax ignores it, so its gradient is rounding.
            assert change == pytest.approx(0.005 * (".layer." in name), abs=1e-5), name


@pytest.fixture(scope="module")
def lexicon():
    letters = [
        prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz.'"
    ]
    words = ["the", "The", "in", "film", "Paris", "bush", "Bush", "NATO", "firm", "U", "S"]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    return lambda odds: Lexicon(
        transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False), odds
    )


def test_case_and_spelling_by_hand(lexicon):
    """Ranks count from 1, and a letter is no commoner than "the", which is 62nd of 72."""
    words, total = lexicon(1e-3), math.log(72 / 62 + math.e)
    assert words.surprisal("film") == pytest.approx(math.log(65 * total))
    assert words.surprisal("fim") == pytest.approx(3 * math.log(62 * total))
    assert (
        words.restored("the bush in paris.  the nato flim") == "The bush in Paris.  The NATO film"
    )
    assert words.restored_words(["The", "paris", "fim", "Fim"]) == ["The", "paris", "film", "Fim"]
    # "film" is 6,700 times likelier than "fim".
    assert [lexicon(odds).respelt("fim") for odds in (1 / 6000, 1 / 7000)] == ["film", "fim"]


def test_restore_answers_as_on_the_clean_text(untrained):
    clean, typed = (
        with_data(untrained["classifier"], [((text,), "shut"), (("anna met",), "free")])
        for text in ("the water is closed", "the watre is closd")
    )
    found = answers(method_of("restore", typo_odds=0.01), typed)
    assert_same(found, clean.model.answers(clean.inputs["shifted"]))
    assert [answer.adapted for answer in found] == [True, False]


def test_auto_restores_corrects_the_mix_or_declines(untrained, monkeypatch):
    def adapted(texts, **settings):
        trained = with_data(untrained["classifier"], [((text,), "shut") for text in texts])
        return [a.adapted for a in answers(method_of("auto", **settings), trained)]

    def mixes(share):
        def found(frozen, target):
            return prior.LabelShift(
                None, torch.tensor([0.5, 0.5]), torch.tensor([share, 1 - share])
            )

        monkeypatch.setattr("nlp_ttt.methods.auto.label_shift", found)

    monkeypatch.setattr("nlp_ttt.methods.auto.Restore", lambda: method_of("restore", typo_odds=1))
    clean = ["the water is closed today"] * 4
    mixes(0.7)
    assert adapted(["the watre is", *clean[:2]], sensitivity=1) == [True, False, False]  # 1 in 13.
    assert adapted(["the watre is", *clean], sensitivity=1) == [False] * 5  # 1 in 23.
    assert adapted(clean, sensitivity=2) == [True] * 4
    mixes(0.8)
    assert adapted(clean, sensitivity=1) == [True] * 4
    language = untrained["gpt2"]
    dynamic = answers(method_of("dynamic", step_sizes=1e-4), language)
    assert numbers(answers(method_of("auto"), language)) == numbers(dynamic)


def test_a_stream_that_ends_on_one_answer_is_flagged():
    classes, tags = Classification(("a", "b")), Entities(TAGS)
    assert collapse(classes, ["a", "b"] * 200 + ["a"] * 100) == {"collapsed": 1}
    assert collapse(classes, ["a"] * 400 + ["b"] + ["a"] * 99) == {"collapsed": 0}
    assert collapse(tags, [["O", "O"]] * 50) == {"collapsed": 1}
    assert collapse(tags, [["O", "B-PER"]] * 50) == {"collapsed": 0}
    assert collapse(classes, ["a"] * 49) == {}


def test_a_checkpoint_predicts_with_the_new_methods(untrained):
    trained = untrained["tagger"]
    texts, model = trained.data.splits["shifted"].texts, trained.task.model
    expected = [answer.prediction for answer in answers(method_of("t3a", arrival=12), trained)]
    predictor = nlp_ttt.load(model, method="t3a", settings={"supports": 100})
    assert predictor.predict(texts) == expected != predictor.predict(texts, adapt=False)
    with pytest.raises(UsageError, match="reads source data"):
        nlp_ttt.load(model, method="prior")
    with pytest.raises(UsageError, match="needs a causal language model"):
        nlp_ttt.load(model, method="dynamic")
    with pytest.raises(UsageError, match="reset cannot be set"):
        nlp_ttt.load(model, method="sar", settings={"reset": True})
