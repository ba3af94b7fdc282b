"""A small entailment model in this process, for trying the product without a key. It is a weak judge."""

import os
import re
import sys
import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from decision_eval.backends.protocol import Profile, Reply
from decision_eval.base.deadline import Deadline
from decision_eval.base.errors import BackendError, ConfigError, ErrorCode, StateTooLarge
from decision_eval.base.settings import Settings
from decision_eval.questions.ask import Ask
from decision_eval.state.build import StateFields

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
_WINDOW = 512
_FIELD = re.compile(r"\{(\w+)\}")
_SPEAKERS = {"user_message": "User", "answer": "Assistant", "system_prompt": "Policy", "evidence": "Context"}


class Local:
    def __init__(self, settings: Settings) -> None:
        self._name = settings.model or DEFAULT_MODEL
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any, int] | None = None

    def describe(self, deadline: Deadline) -> Profile:
        # The first request includes the download.
        return Profile("local", self._name, _WINDOW, pinned=True, concurrency=1, timeout=3600, reserve=32)

    def ask(self, state: StateFields, asks: Mapping[str, Ask], deadline: Deadline) -> Reply:
        texts = {name: _flat(value) for name, value in state.items()}
        with self._lock:
            self._loaded = self._loaded or _load(self._name)
            answers = {key: self._answer(texts, ask) for key, ask in asks.items()}
        probabilities = {key: answer for key, (answer, _) in answers.items()}
        return Reply(self._name, probabilities, input_tokens=sum(tokens for _, tokens in answers.values()))

    def _answer(self, texts: Mapping[str, str], ask: Ask) -> tuple[dict[str, float], int]:
        """Options compete by their entailment log-odds. An empty hypothesis stands for "none of the others"."""
        import torch

        assert self._loaded
        tokenizer, model, entailment = self._loaded
        premise, hypotheses = _as_entailment(texts, ask)
        odds, tokens = [], 0
        for hypothesis in hypotheses.values():
            if not hypothesis:
                odds.append(torch.tensor(0.0))
                continue
            encoded = tokenizer(premise, hypothesis, return_tensors="pt", verbose=False)
            if (length := encoded["input_ids"].shape[1]) > _WINDOW:
                raise StateTooLarge(_WINDOW / length)
            with torch.inference_mode():
                logits = model(**encoded).logits[0]
            odds.append(logits[entailment] - torch.cat((logits[:entailment], logits[entailment + 1 :])).logsumexp(0))
            tokens += length
        shares = dict(zip(hypotheses, torch.stack(odds).softmax(0).tolist(), strict=True))
        return {option: round(shares.get(option, 0.0), 4) for option in ask.options}, tokens


def _flat(value: str | Mapping[str, str]) -> str:
    return value if isinstance(value, str) else "\n".join(value.values())


def _as_entailment(texts: Mapping[str, str], ask: Ask) -> tuple[str, Mapping[str, str]]:
    names = [name for name in (ask.local.premise if ask.local else texts) if name in texts]
    premise = "\n".join(f"{_SPEAKERS.get(name, name.replace('_', ' ').capitalize())}: {texts[name]}" for name in names)
    if ask.local:
        filled = {
            option: _FIELD.sub(lambda field: texts.get(field[1], "nothing"), text)
            for option, text in ask.local.hypotheses.items()
        }
        return premise, filled
    criteria = ask.meanings
    if ask.type == "noul":
        return premise, {"true": criteria.get("true") or ask.instructions, "false": criteria.get("false", "")}
    return premise, {option: text or option for option, text in criteria.items()}


def _load(name: str) -> tuple[Any, Any, int]:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ConfigError('the local backend needs torch and transformers; run pip install "decision-eval[local]"')
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's threads otherwise spin, which a busy machine pays for
    import torch
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    is_hub_id = name.count("/") == 1
    if not is_hub_id or isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    else:
        print(f"Downloading {name}; this happens once.", file=sys.stderr)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32).eval()
    except (OSError, ValueError) as error:
        cure = "check the network, or set DECISION_EVAL_MODEL to a folder that holds the model"
        raise BackendError(
            f"cannot load {name} ({type(error).__name__}); {cure}", ErrorCode.BACKEND_UNAVAILABLE
        ) from None
    labels = {label.lower(): index for index, label in model.config.id2label.items()}
    if "entailment" not in labels:
        raise ConfigError(f"{name} is not an entailment model; unset DECISION_EVAL_MODEL")
    return tokenizer, model, labels["entailment"]
