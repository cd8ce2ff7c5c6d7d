"""The ways in which a model gets its weights. Each knows what it needs, and what it costs."""

import dataclasses
from typing import Any, ClassVar

from mscl_jax.config.methods import Fitting, Method, resolve_method
from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.core.errors import require
from mscl_jax.core.progress import displayed_by
from mscl_jax.core.storage import Location
from mscl_jax.data.examples import Examples
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.sampling import Balance
from mscl_jax.encoders.base import EncoderSource, is_checkpoint
from mscl_jax.encoders.config import NgramTraining
from mscl_jax.export.huggingface import head_obstacle
from mscl_jax.fitting import frozen_encoder
from mscl_jax.fitting.adaptation import SYSTEMS
from mscl_jax.fitting.adaptation.stages import Stages, stage_folder
from mscl_jax.fitting.fitted import Fitted, fit_model
from mscl_jax.fitting.linear_fits import fit_linear, marks_and_shares
from mscl_jax.fitting.logistic import solve_head
from mscl_jax.fitting.material import Material
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.speeds import SECONDS_PER_WEIGHT, Speed, reading_bytes
from mscl_jax.fitting.teaching import Lesson
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.known_words import KnownWords
from mscl_jax.models.novelty import Novelty
from mscl_jax.models.stored import StoredModel, reading_of
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.architectures.single import Single

# These are rough, and were fitted to runs on a CPU. A race corrects them where they are low.
_BACKWARD = {Tuning.FULL: 4.2, Tuning.LORA: 3.2}  # A step's time, in forward passes.
_RUN_SECONDS, _ROW_SECONDS = 0.2, 6e-5  # To start, and to hash and split a row.
_RECOMPUTING = 1.3  # A step's time with `train.rematerialize`, over that without.
_STEP_COMPILING = 5.5  # All of a train step's shapes, over the forward pass.
_LAYERS_AROUND = 3  # The embeddings, the head and the objectives compile as so many layers do.
_HEAD_COMPILING_SECONDS = 5.0
_STATE_BYTES = 100  # What a step keeps for the backward pass, for each unit, token and layer.
_COMPILER_BYTES = 6e7  # For a layer.
_NGRAM_BYTES, _VECTOR_COPIES = 32, 6
_SECONDS_PER_PRODUCT = 1.5e-8  # In a solver.
_GOES_BY_STEPS = "train.init_from goes on by steps, on labelled rows."


@dataclasses.dataclass
class Fitter:
    """What can be refused is refused on construction, before anything is written."""

    is_frozen: ClassVar[bool] = False  # The encoder reads each text once.

    setup: Setup
    material: Material
    encoder: EncoderSource
    lesson: Lesson

    @staticmethod
    def check(config: Config) -> None:
        """Raises a `UserError` for settings that do not suit it."""

    @classmethod
    def seconds(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        """Of one fit on so many rows, apart from compiling and a frozen encoder's reading."""
        return _RUN_SECONDS + rows * _ROW_SECONDS

    @classmethod
    def compiling_seconds(cls, speed: Speed) -> float:
        return 0.0

    @classmethod
    def host_bytes(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        """The most that one fit adds to the host's memory."""
        return reading_bytes([speed]) + 4 * _VECTOR_COPIES * rows * max(speed.size, speed.features)

    def fit(self, folder: Location | None = None) -> Fitted[Any]:
        """Steps are logged, saved and resumed in `folder`, if there is one."""
        raise NotImplementedError

    def export_obstacle(self) -> str | None:
        """Why transformers will have no classifier for the model, if it will not."""
        return head_obstacle(Single(self.encoder.spec, self.material.task, self.setup.config.model))

    def completed(self, model: Any) -> StoredModel:
        """The fitted model as it is to be saved. Every host must call it."""
        model = model.on_host()
        if self.is_frozen:
            model = frozen_encoder.with_encoder(model, self.encoder, self.setup)
        labelled = Examples.of([]) if self.setup.config.data.has_no_labels else self.material.train
        return dataclasses.replace(
            model,
            known_words=KnownWords.of(self.lesson.examples),
            novelty=Novelty.of(self.lesson.examples),
            training_record=TrainingRecord.of(labelled),
            **reading_of(self.setup.config.data, self.material.train),
        )


class _Linear(Fitter):
    @staticmethod
    def check(config: Config) -> None:
        require(
            config.encoder.name == "ngrams" and _is_plain(config) and not config.train.head_cost,
            f"ngrams.training={config.ngrams.training} needs encoder.name=ngrams and method=erm, "
            "and no train.head_cost. Other methods train n-grams by gradient.",
        )
        require(not config.train.init_from, f"{_GOES_BY_STEPS} Unset ngrams.training.")

    @classmethod
    def seconds(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        ngrams = setup.config.ngrams
        machines = 0 if ngrams.training == NgramTraining.COUNTING else classes - (classes == 2)
        solving = machines * (rows * speed.size * 3 + ngrams.buckets) * _SECONDS_PER_PRODUCT
        rounding = ngrams.buckets * classes * SECONDS_PER_WEIGHT
        return Fitter.seconds(setup, speed, rows, classes) + rows * speed.usual + solving + rounding

    @classmethod
    def host_bytes(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        return _NGRAM_BYTES * (rows * speed.size + setup.config.ngrams.buckets * classes)

    def fit(self, folder: Location | None = None) -> Fitted[Any]:
        setup, task, tokenizer = self.setup, self.material.task, self.encoder.tokenizer
        assert isinstance(tokenizer, NgramTokenizer)
        with displayed_by(setup.observer.row_display):
            model = fit_linear(setup.config, task, tokenizer, self.lesson.by_margin(task))
        return Fitted.without_steps(model, self.material.validation)

    def export_obstacle(self) -> str:
        return "transformers has no linear models"


class _SolvedHead(Fitter):
    is_frozen = True

    @staticmethod
    def check(config: Config) -> None:
        is_linear = config.model.projection_size == 0 and config.model.head_class.is_linear
        require(
            config.train.tuning == Tuning.FROZEN and _is_plain(config) and is_linear,
            "train.head_cost needs train.tuning=frozen, method=erm, model.projection_size=0, and "
            "the paper, huggingface, cloze or entailment head.",
        )
        require(not config.train.init_from, f"{_GOES_BY_STEPS} Unset train.head_cost.")
        _HeadSteps.check(config)

    @classmethod
    def seconds(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        solving = rows * max(speed.size, speed.features) * (classes + 10) * _SECONDS_PER_PRODUCT
        return Fitter.seconds(setup, speed, rows, classes) + solving

    def fit(self, folder: Location | None = None) -> Fitted[Any]:
        config, task, rows = self.setup.config, self.material.task, self.lesson.examples
        encoder = frozen_encoder.cached(self.encoder, self.setup)
        assert encoder.vectors_of
        words = encoder.load_words and encoder.load_words(config.label_words(task.labels))
        marks, shares = marks_and_shares(config, task, rows)
        truth = marks if self.lesson.probabilities is None else self.lesson.probabilities
        vectors = encoder.vectors_of(rows.texts)
        dense = solve_head(task, vectors, truth, shares, config.train.head_cost, words)
        model = Single(encoder.spec, task, config.model)
        head = Bundle(
            model, {"classifier": dense}, encoder.tokenizer, vectors_of=encoder.vectors_of
        )
        return Fitted.without_steps(head.on(self.setup.mesh), self.material.validation)


@dataclasses.dataclass
class _Steps(Fitter):
    def __post_init__(self) -> None:
        setup, task, encoder, lesson = self.setup, self.material.task, self.encoder, self.lesson
        if encoder.load_words:
            encoder.load_words(setup.config.label_words(task.labels))  # It may lack one.
        trained = frozen_encoder.cached(encoder, setup) if self.is_frozen else encoder
        self._trainer = Trainer(setup, task, lesson.examples, trained, taught=lesson.probabilities)

    @classmethod
    def seconds(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        train, starting = setup.config.train, Fitter.seconds(setup, speed, rows, classes)
        update = train.batch_size * train.accumulation_steps
        passes = train.max_steps * update or rows * train.epochs
        if cls.is_frozen:
            return starting + passes * _ROW_SECONDS
        each = speed.usual * _BACKWARD[train.tuning] * (_RECOMPUTING if train.rematerialize else 1)
        # A frozen layer has no backward pass. The cache may spare it the forward one too.
        frozen = min(train.frozen_layers / speed.layers, 1)
        each = (1 - frozen) * each + frozen * speed.usual
        return starting + speed.weights * SECONDS_PER_WEIGHT + passes * each

    @classmethod
    def compiling_seconds(cls, speed: Speed) -> float:
        if cls.is_frozen:
            return _HEAD_COMPILING_SECONDS
        return _STEP_COMPILING * speed.compiling * (speed.layers + _LAYERS_AROUND)

    @classmethod
    def host_bytes(cls, setup: Setup, speed: Speed, rows: float, classes: int) -> float:
        if cls.is_frozen:
            return super().host_bytes(setup, speed, rows, classes)
        train = setup.config.train
        # Of what learns there are also two moments, a gradient and an average.
        in_layers = 12 * speed.size**2 * speed.layers
        copies = 4 if train.tuning == Tuning.FULL else 1
        held = 4 * (speed.weights + copies * in_layers) + _COMPILER_BYTES * speed.layers
        if setup.chip.is_accelerator:
            return held
        tokens = (train.chunk_size or train.batch_size) * speed.tokens
        kept_layers = min(speed.layers, 3) if train.rematerialize else speed.layers
        return held + _STATE_BYTES * tokens * speed.size * kept_layers

    def export_obstacle(self) -> str | None:
        return head_obstacle(self._trainer.learner.model.clone(encoder_spec=self.encoder.spec))

    def fit(self, folder: Location | None = None) -> Fitted[Any]:
        material, adaptation = self.material, self.setup.method.adaptation
        if not adaptation:
            return fit_model(self._trainer, material.validation, folder)
        start = fit_model(self._trainer, material.validation, stage_folder(folder, "source_only"))
        stages = Stages(self._trainer, material.train, material.validation, material.target, folder)
        return dataclasses.replace(SYSTEMS[adaptation](stages, start.bundle), source_only=start)


class _HeadSteps(_Steps):
    is_frozen = True

    @staticmethod
    def check(config: Config) -> None:
        require(
            not (config.augment.is_on or "cfd" in config.method),
            "A frozen encoder reads each text once and never changes, so it suits neither "
            "augmentation nor cfd. Use train.tuning=lora.",
        )


FITTERS: dict[Fitting, type[Fitter]] = {
    Fitting.LINEAR: _Linear,
    Fitting.SOLVED_HEAD: _SolvedHead,
    Fitting.HEAD_STEPS: _HeadSteps,
    Fitting.STEPS: _Steps,
}


def _is_plain(config: Config) -> bool:
    return config.method == "erm" and not config.objectives


def checked_method(config: Config) -> Method:
    """Refuses settings that do not go together. It reads no data and fetches nothing."""
    config.validate()
    method, train, name = resolve_method(config), config.train, config.encoder.name
    FITTERS[method.fitter].check(config)
    require(
        (train.tuning == Tuning.FULL and not train.frozen_layers) or is_checkpoint(config.encoder),
        f"{name} is not pretrained, so all of it must learn. Unset train.tuning and frozen_layers.",
    )
    if method.adaptation:
        require(not train.init_from, f"{_GOES_BY_STEPS} Use a method that does not adapt.")
        require(
            not config.data.has_no_labels,
            f"{config.method} needs labels. To adapt without them, use mscl predict --adapt.",
        )
    require(
        not (
            config.data.has_no_labels
            and (train.init_from or train.head_cost or config.distil.teacher)
        ),
        "train.init_from, train.head_cost and distil.teacher need some labelled rows.",
    )
    require(
        not config.distil.teacher or (_is_plain(config) and train.balance == Balance.NONE),
        "A student learns its teacher's probabilities, which have neither a class nor a domain. "
        "Set method=erm, and unset train.balance.",
    )
    return method
