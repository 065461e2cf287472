"""Tiny random checkpoints of any family and head, a task of given examples, and plain steps."""

import copy
from dataclasses import dataclass, field, replace

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from nlp_ttt.task import Data, Split, TextTask
from nlp_ttt.tokens import IGNORED

WORDS = "the pool oven is was open closed today water in who where anna paris met lives".split()  # noqa: SIM905
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##s", "##ed", ".", "?"]
TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")

_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_SPECIAL = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 16}
_OPTIONS = {
    "albert": {"embedding_size": 8},
    "deberta": _RELATIVE,
    "deberta-v2": {**_RELATIVE, "position_biased_input": False, "norm_rel_ebd": "layer_norm"},
    "distilbert": {"hidden_dim": 24},
    "electra": {"embedding_size": 8},
    "eurobert": {"num_key_value_heads": 2, "mask_token_id": 4},
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None},
    "llama": {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3},
}


def checkpoint(folder, family="bert", head="MaskedLM", labels=None, seed=0, **options):
    """Save a model with random weights and its tokenizer, and return the folder as text."""
    tokenizer = _byte_tokenizer() if family in ("gpt2", "llama") else _word_tokenizer(family)
    if labels:
        options["id2label"] = dict(enumerate(labels))
    settings = {"intermediate_size": 24, "max_position_embeddings": 64, "initializer_range": 0.2}
    settings |= _SIZES | _SPECIAL | _OPTIONS.get(family, {}) | options
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **settings)
    torch.manual_seed(seed)
    auto_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    auto_class.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _word_tokenizer(family):
    kind = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
    return kind(vocab={piece: index for index, piece in enumerate(PIECES)})


def _byte_tokenizer():
    learnt = ByteLevelBPETokenizer()
    learnt.train_from_iterator(
        [" ".join(WORDS)] * 2, special_tokens=["<|endoftext|>"], show_progress=False
    )
    return transformers.GPT2Tokenizer(tokenizer_object=learnt._tokenizer)


@dataclass(frozen=True, kw_only=True)
class Given(TextTask):
    """`examples` holds `(text, label)` pairs, by split. By default the problem is the model's."""

    max_length: int | None = None
    problem: object = field(default=None, compare=False)
    examples: dict = field(default_factory=dict, compare=False)

    def load(self, data_dir):
        splits = {name: Split.of(pairs) for name, pairs in self.examples.items()}
        return Data(self.problem or self.checkpoint_problem(), splits, [])


def real_steps(method, model, groups, size):
    """A copy of the model after SGD on the library's own MLM loss, averaged over `groups`."""
    stepped = replace(model, network=copy.deepcopy(model.network).eval())
    rngs = model.rngs([group[0] for group in groups])
    optimizer = torch.optim.SGD(stepped.network.shared_parameters(method.weights == "norms"), size)
    for _ in range(method.test_steps):
        optimizer.zero_grad()
        for group, rng in zip(groups, rngs, strict=True):
            masked = model.tokenizer.mask([group * method.maskings], [rng])
            labels = torch.full_like(masked.inputs["input_ids"], IGNORED)
            labels.view(-1)[masked.positions[0]] = masked.targets[0]
            (stepped.network.language(**masked.inputs, labels=labels).loss / len(groups)).backward()
        optimizer.step()
    return stepped
