"""Entities, questions, language modelling and windows, held to transformers and seqeval."""

import math
import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import metrics as seqeval

from checkpoints import TAGS, WORDS, Given, checkpoint, real_steps
from nlp_ttt.adaptation.adapters import Choice, LowRankAdapter
from nlp_ttt.methods.agreement import Agreement
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.joint import Joint
from nlp_ttt.methods.source import Source
from nlp_ttt.methods.tent import Tent
from nlp_ttt.methods.ttt import TTT
from nlp_ttt.problems import Classification, Entities, Questions
from support import assert_close, fit, train, trainer
from transferbench import UsageError


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    kinds = {
        "encoder": {},
        "tagger": {"head": "TokenClassification", "labels": TAGS},
        "classifier": {"head": "SequenceClassification", "labels": ("shut", "free")},
        "reader": {"head": "QuestionAnswering"},
        "gpt2": {"family": "gpt2", "head": "CausalLM"},
        "llama": {"family": "llama", "head": "CausalLM"},
    }
    return {name: checkpoint(tmp_path_factory.mktemp(name), **kinds[name]) for name in kinds}


def as_it_comes(model, examples, **settings):
    """The learner of `source`, and its scores."""
    task = Given(model=model, examples={"shifted": examples}, **settings)
    learner, history = train(Source(), task, 0)
    return learner, history.final_scores()["shifted"]


def tags_from_transformers(model, sentences):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForTokenClassification.from_pretrained(model)
    for words in sentences:
        inputs = tokenizer(list(words), is_split_into_words=True, return_tensors="pt")
        best = network(**inputs).logits[0].argmax(dim=1).tolist()
        firsts = map(inputs.word_ids().index, range(len(words)))
        yield [network.config.id2label[best[first]] for first in firsts]


def assert_scores_equal_seqevals(model, examples):
    _, scores = as_it_comes(model, examples)
    sentences, true = map(list, zip(*examples, strict=True))
    found = list(tags_from_transformers(model, sentences))
    assert 0 < scores["typed_f1"] < 1
    for name in ("f1", "precision", "recall"):
        expected = getattr(seqeval, f"{name}_score")(true, found)
        assert scores[f"typed_{name}"] == pytest.approx(expected)


def test_a_taggers_scores_equal_those_of_transformers_with_seqeval(saved):
    rng, words = random.Random(0), [*WORDS, "pools", "opened", "paris.", "zebra"]
    sizes = [rng.randint(1, 12) for _ in range(40)]
    examples = [(tuple(rng.choices(words, k=size)), rng.choices(TAGS, k=size)) for size in sizes]
    assert_scores_equal_seqevals(saved["tagger"], examples)


def test_a_published_taggers_scores_equal_those_of_transformers_with_seqeval(on_hub):
    sentences = {
        "Ada Lovelace met Babbage in London .": "B-PER I-PER O B-PER O B-LOC O",
        "ada lovelace never saw reykjavik": "B-PER I-PER O O B-LOC",
        "The Royal Society 's Norwegian guests left": "O B-ORG I-ORG O B-MISC O O",
    }
    examples = [(tuple(text.split()), tags.split()) for text, tags in sentences.items()]
    assert_scores_equal_seqevals(on_hub("dslim/bert-base-NER"), examples)


@pytest.mark.parametrize("tokenizer_class", ["GPT2Tokenizer", "PreTrainedTokenizerFast"])
def test_a_byte_level_tagger_reads_words_with_their_spaces(tmp_path, tokenizer_class):
    model = checkpoint(tmp_path, "gpt2", "TokenClassification", TAGS)
    path = tmp_path / "tokenizer_config.json"
    path.write_text(path.read_text().replace("GPT2Tokenizer", tokenizer_class))
    task = Given(model=model)
    (tokens,) = task.tokenizer(task.checkpoint_problem()).encode([("anna", "met", "zebras")])
    assert task.pretrained.tokenizer().decode(tokens.ids) == " anna met zebras"
    assert tokens.words.tolist() == [0, 1, 2]


def test_labels_are_trained_in_the_heads_own_scheme():
    bioes = Entities(("O", "B-X", "I-X", "E-X", "S-X"))
    assert bioes.rows(["B-X", "I-X", "I-X", "B-X", "O"]) == ["B-X", "I-X", "E-X", "S-X", "O"]
    assert bioes.score([["B-X", "E-X", "S-X"]], [["B-X", "I-X", "B-X"]])["typed_f1"] == 1


def question(rng, length):
    """Its answer is the only name in the passage."""
    words = rng.choices(WORDS[:8], k=length)
    words[rng.randrange(length)] = "anna"
    passage = " ".join(words)
    return ("who met ?", passage), [("anna", passage.index("anna"))]


def test_an_answer_is_the_likeliest_span_of_transformers_logits(saved):
    rng = random.Random(0)
    examples = [question(rng, length) for length in (1, 5, 12, 50)]
    learner, _ = as_it_comes(saved["reader"], examples)
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved["reader"])
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(saved["reader"])
    answers = learner.model.answers(learner.inputs["shifted"])
    for (text, _), answer in zip(examples, answers, strict=True):
        inputs = tokenizer(*text, return_tensors="pt")
        places = [place for place, side in enumerate(inputs.sequence_ids()) if side == 1]
        output = network(**inputs)
        firsts, lasts = (logits[0, places].softmax(0).tolist() for logits in output.to_tuple())
        spans = ((a, b) for a, b in product(range(len(places)), repeat=2) if 0 <= b - a < 30)
        best, first, last = max((firsts[a] * lasts[b], a, b) for a, b in spans)
        start, stop = (inputs.token_to_chars(places[index]) for index in (first, last))
        assert answer.prediction == text[1][start.start : stop.end]
        assert answer.confidences == pytest.approx([best], rel=1e-4)


def test_a_reader_learns_to_find_answers_in_any_window(saved):
    rng = random.Random(0)
    splits = {name: [question(rng, 25) for _ in range(16)] for name in ("train", "shifted")}
    task = Given(model=saved["encoder"], problem=Questions(), examples=splits, max_length=16)
    tuner, history = train(FineTune(lr=0.02, batch_size=8, diagnosed=2), task, 25)
    assert len(tuner.inputs["shifted"][0].windows) == 4
    scores = history.final_scores()["shifted"]
    assert (scores["exact_match"], scores["f1"], scores["truncated"]) == (1, 1, 0)
    assert "cosine" in tuner.diagnostics(0)["shifted"]


@pytest.mark.parametrize("kind", ["reader", "classifier"])
def test_low_rank_steps_on_windows_equal_real_ones(saved, kind):
    rng = random.Random(0)
    examples = [question(rng, length) for length in (3, 30, 4)]
    if kind == "classifier":
        examples = [(text, "shut") for text, _ in examples]
    options = {"max_length": 16, "windows": 3, "parent": saved["encoder"]}
    task = Given(model=saved[kind], examples={"shifted": examples}, **options)
    learner, method = Source(diagnosed=0).learner(task, trainer(), 0), TTT(maskings=2)
    model, inputs = learner.model, learner.inputs["shifted"]
    fast = LowRankAdapter(method, model, []).answer(inputs, Choice(0.05))
    for tokens, answer, before in zip(inputs, fast, model.answers(inputs), strict=True):
        (plain,) = real_steps(method, model, [[tokens]], 0.05).answers([tokens])
        assert answer.prediction == plain.prediction
        assert answer.confidences == pytest.approx(plain.confidences, rel=1e-4)
        assert answer.confidences != pytest.approx(before.confidences, rel=1e-4)
    for other in (Tent(arrival=1, reset=True), Tent(), Agreement()):
        adapted = other.adapter(model, []).answer(inputs, Choice(0.05))
        assert adapted[1].confidences != model.answers(inputs)[1].confidences


def test_a_long_text_gets_the_mean_logits_of_overlapping_windows(saved):
    words = WORDS[:14]
    examples = [((" ".join(words),), "shut"), (("the pool",), "free")]
    learner, scores = as_it_comes(saved["classifier"], examples, max_length=8, windows=3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved["classifier"])
    network = transformers.AutoModelForSequenceClassification.from_pretrained(saved["classifier"])
    windows = [" ".join(words[start : start + 6]) for start in (0, 4, 8)]
    expected = network(**tokenizer(windows, return_tensors="pt")).logits.mean(dim=0)
    assert_close(learner.model.logits(learner.inputs["shifted"])[0][0], expected)
    assert scores["truncated"] == 0
    assert as_it_comes(saved["classifier"], examples, max_length=8, windows=2)[1]["truncated"] == 1


def test_windows_let_a_classifier_learn_from_the_end_of_a_text(saved):
    examples = [((f"{'the pool is ' * 3}{word}",), word) for word in ("open", "closed")]
    splits, problem = {"train": examples, "shifted": examples}, Classification(("open", "closed"))
    task = Given(model=saved["encoder"], problem=problem, examples=splits, max_length=8)
    for windows, accuracy in ((1, 0.5), (2, 1)):
        _, history = train(FineTune(lr=0.02, diagnosed=0), replace(task, windows=windows), 25)
        assert history.final_scores()["shifted"]["accuracy"] == accuracy


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_bits_per_byte_follow_from_transformers_loss(saved, family):
    texts = ["the pool is open", "  où est l'eau ?\n"]
    _, scores = as_it_comes(saved[family], [((text,), None) for text in texts])
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved[family])
    network = transformers.AutoModelForCausalLM.from_pretrained(saved[family])
    nats = 0
    for text in texts:
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text).input_ids]])
        nats += network(ids, labels=ids).loss.item() * (ids.numel() - 1)
    expected = nats / math.log(2) / len("".join(texts).encode())
    assert scores["bits_per_byte"] == pytest.approx(expected, rel=1e-5)


@pytest.fixture(scope="module")
def byte_tokenizer(saved):
    task = Given(model=saved["gpt2"], max_length=8)
    return task.tokenizer(task.checkpoint_problem())


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["the", " pool", " ", "\n", "é", "🙂", "xyzzy" * 3]), min_size=1))
def test_a_documents_pieces_hold_each_character_once(byte_tokenizer, parts):
    (pieces,) = byte_tokenizer.pieces([("".join(parts),)])
    assert "".join(piece for (piece,) in pieces) == "".join(parts)
    for (piece,), tokens in zip(pieces, byte_tokenizer.encode(pieces), strict=True):
        scored = np.concatenate([window.ids[1:] for window in tokens.windows])
        assert byte_tokenizer._tokenizer.decode(scored) == piece
        assert max(len(window.ids) for window in tokens.windows) <= 8


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_language_model_is_scored_on_a_text_before_it_steps_on_it(saved, family):
    learner, before = as_it_comes(saved[family], [(("anna met paris",), None)] * 6)
    method = TTT(reset=False, step_sizes=(0.05,))
    method.check(learner.task)
    stream, steps = method.test_phase(learner, trainer())
    after = fit(trainer(), stream, steps, evaluations=0).final_scores()["shifted"]
    bits = sorted((row["prediction"] for row in stream.outputs(0)["predictions"]), reverse=True)
    assert bits[0] == pytest.approx(learner.predictions["shifted"][0], rel=1e-5)
    assert bits[1] < 0.99 * bits[0]
    saving = before["bits_per_byte"] - after["bits_per_byte"]
    assert stream.diagnostics(0)["shifted"]["gain"] == pytest.approx(saving)


def test_validation_chooses_the_step_that_costs_fewest_bits(saved):
    splits = dict.fromkeys(("validation", "shifted"), [(("anna met paris",), None)] * 4)
    learner, _ = train(Source(), Given(model=saved["gpt2"], examples=splits), 0)
    stream, steps = TTT(reset=False, step_sizes=(0, 0.05)).test_phase(learner, trainer())
    scores = fit(trainer(), stream, steps, evaluations=0).final_scores()
    assert scores["validation"]["step_size"] == 0.05


def test_fine_tuning_a_language_model_saves_bits(saved):
    splits = {name: [(("anna met paris " * 9,), None)] for name in ("train", "shifted")}
    task = Given(model=saved["gpt2"], examples=splits, max_length=16)
    _, history = train(FineTune(lr=0.02), task, 15, evaluations=1)
    first, last = (row["value"] for row in history.records[0] if row["metric"] == "bits_per_byte")
    assert last < first / 2


@pytest.mark.parametrize(
    ("model", "splits", "method", "cause"),
    [
        ("gpt2", ["shifted"], TTT(), "--set reset=false"),
        ("gpt2", ["shifted"], Agreement(reset=False), "other next tokens"),
        ("gpt2", ["train"], Joint(), "no second loss"),
        ("classifier", ["shifted"], FineTune(), "nothing to train on"),
        ("classifier", ["shifted"], Joint(), "nothing to train on"),
        ("classifier", ["shifted"], Tent(retrieval="bm25"), "there are none"),
        ("classifier", ["shifted"], Tent(adapted_shares=(0.5,)), "there is none"),
    ],
)
def test_a_method_says_why_it_cannot_work(saved, model, splits, method, cause):
    task = Given(model=saved[model], examples=dict.fromkeys(splits, [(("the",), "shut")] * 2))
    with pytest.raises(UsageError, match=cause):
        method.check(task)
