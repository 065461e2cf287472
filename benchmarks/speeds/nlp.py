"""BERT-Base on STS-B pairs: test-time training against the plain loop, and fine-tuning against
`transformers.Trainer`. Then a fine-tuned DistilBERT's labelling against `transformers.pipeline`.
The data comes from TRANSFERBENCH_DATA, or is downloaded."""

import copy
import random
import tempfile
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

import nlp_ttt
from nlp_ttt.adaptation.adapters import Choice, LowRankAdapter
from nlp_ttt.methods.aligned import Aligned
from nlp_ttt.methods.finetune import FineTune, FineTuner
from nlp_ttt.methods.ttt import TTT
from nlp_ttt.tasks.similarity import STSB
from nlp_ttt.tokens import IGNORED, Tokens
from speeds.timing import Work, gigabytes, measure, verdict
from transferbench import Trainer, main
from transferbench.training.hardware import core_count, resolve_precision

_STEP_SIZE = 1e-4
_TUNING_STEPS = 4
_LEAST_SPEEDUPS = {1: 5, 8: 3.5}  # By the number of maskings.
_SMALL = "google/bert_uncased_L-2_H-128_A-2"
_CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_TINY = Path(__file__).parents[2] / "tests" / "fixtures" / "tiny_rater"


def _tuner(device: str, precision: str, task: STSB) -> FineTuner:
    return FineTuner(
        FineTune(diagnosed=0), task, Trainer(device=device, precision=precision), 10**6
    )


def _about_32_tokens(tuner: FineTuner) -> list[Tokens]:
    return [tokens for tokens in tuner.inputs["train"] if 30 <= len(tokens.ids) <= 34]


def plain_loop(device: str, precision: str, maskings: int) -> Work:
    """For each example: a real step on the library's MLM loss, a prediction, and a reload.

    In bf16 it also predicts in bf16, which is faster than our fp32 and loses a small step.
    """
    tuner = _tuner(device, precision, STSB())
    model, network, examples = (
        tuner.model,
        tuner.model.network.eval(),
        cycle(_about_32_tokens(tuner)),
    )
    saved = copy.deepcopy(network.encoder.state_dict())
    optimizer = torch.optim.SGD(network.shared_parameters(), _STEP_SIZE)

    def work() -> int:
        tokens = next(examples)
        masked = model.tokenizer.mask([[tokens] * maskings], model.rngs([tokens]))
        labels = torch.full_like(masked.inputs["input_ids"], IGNORED)
        labels.view(-1)[masked.positions[0]] = masked.targets[0]
        with model.autocast():
            loss = network.language(**masked.inputs, labels=labels).loss
        loss.backward()
        optimizer.step()
        network.zero_grad()
        model.predict([tokens])
        network.encoder.load_state_dict(saved)
        return 1

    return work


def low_rank(device: str, precision: str, maskings: int) -> Work:
    tuner = _tuner(device, precision, STSB())
    adapter, examples = (
        LowRankAdapter(TTT(maskings=maskings), tuner.model, []),
        _about_32_tokens(tuner),
    )
    return lambda: len(adapter.answer(examples[: 60 // maskings], Choice(_STEP_SIZE)))


def peer_tuning(device: str, precision: str) -> Work:
    """With dynamic padding, fused AdamW, and batches of like lengths from the library's sampler.

    That sampler begins with the longest batch, so each call takes a few of its batches at random.
    Each call also sets the trainer up again, which is brief.
    """
    task, size = STSB(), FineTune().batch_size
    tokenizer = transformers.AutoTokenizer.from_pretrained(task.pretrained.folder)
    rows = [
        {**tokenizer(*text), "labels": label} for text, label in task.data.splits["train"].examples
    ]
    network, seeds = _tuner(device, precision, task).model.network.supervised, count()
    order = get_length_grouped_indices([len(row["input_ids"]) for row in rows], size)
    batches = [order[start : start + size] for start in range(0, len(order) - size + 1, size)]
    rng = random.Random(0)

    def work() -> int:
        chosen = [rows[index] for batch in rng.sample(batches, _TUNING_STEPS) for index in batch]
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                max_steps=_TUNING_STEPS,
                per_device_train_batch_size=size,
                bf16=precision == "bf16",
                use_cpu=device == "cpu",
                train_sampling_strategy="sequential",
                seed=next(seeds),
                save_strategy="no",
                disable_tqdm=True,
            )
            peer = transformers.Trainer(
                network, arguments, train_dataset=chosen, processing_class=tokenizer
            )
            peer.remove_callback(transformers.PrinterCallback)
            peer.train()
        return _TUNING_STEPS * size

    return work


def tuning(device: str, precision: str) -> Work:
    tuner, steps = _tuner(device, precision, STSB()), count()
    size = tuner.method.batch_size
    return lambda: sum(size * tuner.update(next(steps)).updates for _ in range(_TUNING_STEPS))


def _lengthened(task: STSB, test_size: int) -> STSB:
    """The same task with every text at the full 128 tokens, and each test split this long."""
    for name, split in task.data.splits.items():
        size = 64 if name in ("train", "validation") else test_size
        texts: list[Any] = [
            (f"{index % 997} " + " ".join(split.texts[0]) * 20,) for index in range(size)
        ]
        labels: list[Any] = [index % 5 for index in range(size)]
        task.data.splits[name] = split._replace(texts=texts, labels=labels)
    return task


def largest_standard_job() -> None:
    tuner = _tuner("cpu", "auto", _lengthened(STSB(), 4))
    for step in range(2):
        tuner.update(step)
    LowRankAdapter(TTT(maskings=2), tuner.model, []).answer(
        tuner.inputs["shifted"], Choice(_STEP_SIZE)
    )


def aligned_job(batch_size: int) -> None:
    task, trainer = _lengthened(STSB(), 4), Trainer(device="cpu", precision="auto")
    tuner = Aligned(batch_size=batch_size, diagnosed=0).learner(task, trainer, 10**6)
    for step in range(2):
        tuner.update(step)


def whole_test_phase(test_size: int) -> None:
    tuner = _tuner("cpu", "fp32", _lengthened(replace(STSB(), model=_SMALL), test_size))
    stream, steps = TTT(maskings=1, step_sizes=(_STEP_SIZE,)).test_phase(tuner, tuner.trainer)
    tuner.trainer.fit(stream, steps, evaluations=0, on_progress=lambda *_: None)


def _sentences() -> list[str]:
    splits = STSB().data.splits
    pairs = zip(splits["source"].texts[:128], splits["shifted"].texts, strict=False)
    return [text[0] for pair in pairs for text in pair]


def peer_labelling(device: str, batch_size: int) -> Work:
    texts = _sentences()
    pipeline = transformers.pipeline("text-classification", _CLASSIFIER, top_k=None, device=device)
    return lambda: len(pipeline(texts, batch_size=batch_size))


def labelling(device: str) -> Work:
    texts, predictor = _sentences(), nlp_ttt.load(_CLASSIFIER, device)
    return lambda: len(predictor.predict_with_probabilities(texts))


def label_file(rows: int) -> None:
    """The model is tiny, so that it cannot hide any memory that the file takes."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "texts.csv")
        with source.open("w") as file:
            file.write("id,text\n")
            file.writelines(f"{row},{'the pool is open today ' * 10}\n" for row in range(rows))
        if main(["predict", str(_TINY), str(source), "--out", f"{folder}/labelled.jsonl"]):
            raise RuntimeError("predict failed")


def labelling_benchmark(device: torch.device, seconds: float) -> bool:
    def rate(label: str, build: Any, *arguments: Any) -> float:
        return measure(label, "texts", partial(build, str(device), *arguments), 1, seconds)

    peer = max(rate(f"pipeline, batches of {size}", peer_labelling, size) for size in (1, 32))
    is_fast = verdict("Labelling over the pipeline", rate("Predictor", labelling) / peer, low=1)
    small, large = (gigabytes(partial(label_file, rows)) for rows in (2000, 200_000))
    is_flat = verdict("Memory to label 100 times the texts, as a ratio", large / small, high=1.1)
    return is_fast and is_flat


def benchmark(device: torch.device, seconds: float) -> bool:
    def rate(label: str, build: Any, *arguments: Any) -> float:
        return measure(label, "examples", partial(build, str(device), *arguments), 1, seconds)

    precisions = list(dict.fromkeys(["fp32", resolve_precision("auto", device)]))
    ratios = {}
    for maskings, low in _LEAST_SPEEDUPS.items():
        for precision in precisions:
            case = f"{precision}, {maskings} masking(s)"
            plain = rate(f"plain loop, {case}", plain_loop, precision, maskings)
            ratios[case, low] = rate(f"low-rank, {case}", low_rank, precision, maskings) / plain
    tunings = {
        precision: rate(f"fine-tuning, {precision}", tuning, precision)
        / rate(f"Trainer, {precision}", peer_tuning, precision)
        for precision in precisions
    }
    print()
    met = [
        verdict(f"Test time over the plain loop, {case}", ratio, low=low)
        for (case, low), ratio in ratios.items()
    ]
    for precision in precisions:
        met.append(verdict(f"Fine-tuning over Trainer, {precision}", tunings[precision], low=1))
    if "bf16" not in precisions:
        print("bf16: not measured, since this processor only emulates it")
    workers = min(2, core_count())
    peak = workers * gigabytes(largest_standard_job)
    met.append(verdict(f"GB for {workers} workers on the largest standard job", peak, high=12))
    # Eight full texts are the most that it takes whole, and 32 go in pieces.
    peak = max(gigabytes(partial(aligned_job, size)) for size in (8, 32))
    met.append(verdict("GB for one worker of aligned", peak, high=12))
    small, large = (gigabytes(partial(whole_test_phase, size)) for size in (100, 1000))
    met.append(verdict("Memory for ten times the test set, as a ratio", large / small, high=1.1))
    met.append(labelling_benchmark(device, seconds))
    return all(met)
