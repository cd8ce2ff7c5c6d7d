"""Methods: named presets of one architecture and some objectives."""

import dataclasses

from mscl_jax.architectures import Architecture, Conditional, Experts, Gated, Generative, Single
from mscl_jax.architectures.config import DomainChoice, Head
from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.data.sampling import Balance
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.encoders.config import NgramTraining
from mscl_jax.errors import require, unknown
from mscl_jax.objectives.alignment import Coral, Mmd
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.centre import Centre
from mscl_jax.objectives.domain_head import Adversary, DomainHead, Gates
from mscl_jax.objectives.invariance import GroupDro, Irm, Vrex
from mscl_jax.objectives.risk import ExpertRisk, Risk
from mscl_jax.objectives.supcon import SupCon
from mscl_jax.task_spec import TaskSpec

ADAPTING = ("cfd", "man_moe", "cldfa")  # These see target text.


@dataclasses.dataclass(frozen=True)
class Method:
    architecture: type[Architecture]
    objectives: tuple[Objective, ...] = ()
    balances_domains: bool = False  # Every batch has an equal share of each source domain.
    replaces_risk: bool = False  # Plain cross-entropy is then only logged.
    adaptation: str = ""  # The stages that follow training on the sources.

    @property
    def has_one_encoder(self) -> bool:
        return self.architecture is Single

    def check(self, task: TaskSpec, batch_size: int) -> None:
        """Raises a `UserError` if this method cannot work on such batches."""
        if self.architecture.has_encoder_per_domain:
            task.require_several_domains("A model with an encoder for each domain")
        if self.adaptation in {"cfd", "cldfa"}:
            task.require_single_label(self.adaptation, "To adapt, use man_moe.")
        require(
            not self.adaptation or batch_size >= 4,
            f"{self.adaptation} compares labelled and unlabelled texts within a microbatch. "
            "Raise train.batch_size to 4 or more.",
        )
        for objective in self.objectives:
            objective.check(task, batch_size)


def presets(config: Config) -> dict[str, Method]:
    contrastive = SupCon.of(config.scl)
    adversary = Adversary(config.domain.adversarial_weight, config.domain.reversal_warmup)
    domain_head = DomainHead(config.domain.generative_weight)

    def balanced(objective: Objective, replaces_risk: bool = False) -> Method:
        return Method(Single, (objective,), balances_domains=True, replaces_risk=replaces_risk)

    return {
        "erm": Method(Single),
        "scl": Method(Single, (contrastive.replace(memory_size=0),)),
        "scl_memory": Method(Single, (contrastive,)),
        "intra": Method(Single, (Centre(config.intra.weight, config.intra.decay),)),
        "mmd": Method(Single, (Mmd(config.mmd.weight),)),
        "adv": Method(Single, (adversary,)),
        "erm_g": Method(Single, (domain_head,)),
        "moe": Method(Experts, (ExpertRisk(),)),
        "cond": Method(Conditional),
        "cond_d": Method(Conditional, (adversary,)),
        "gen": Method(Generative),
        "gen_dg": Method(Generative, (adversary, domain_head)),
        "coral": balanced(Coral(config.coral.weight)),
        "irm": balanced(Irm(config.irm.weight, warmup=config.irm.warmup)),
        "vrex": balanced(Vrex(config.vrex.weight, warmup=config.vrex.warmup)),
        "group_dro": balanced(GroupDro(step_size=config.group_dro.step_size), replaces_risk=True),
        "cfd": Method(Single, adaptation="cfd"),
        "man_moe": Method(Gated, (Gates(config.man_moe.gate_weight),), adaptation="man_moe"),
        "cldfa": Method(Single, adaptation="cldfa"),
    }


def resolve_method(config: Config) -> Method:
    """The presets that `config.method` joins with "+", cross-entropy and the user's objectives."""
    known, parts = presets(config), []
    for name in map(str.strip, config.method.split("+")):
        if name not in known:
            raise unknown("method", name, known)
        parts.append(known[name])

    architectures = {part.architecture for part in parts} - {Single}
    require(
        len(architectures) <= 1,
        f"The parts of method {config.method} need different architectures. "
        "Keep one of moe, cond, gen and man_moe.",
    )
    added = [objective for part in parts for objective in part.objectives]
    risk = Risk(0.0 if any(part.replaces_risk for part in parts) else 1.0)
    objectives = (risk, *added, *config.objectives)
    names = [objective.name for objective in objectives]
    _check_encoder(config)
    _check_start(config)
    require(len(set(names)) == len(names), f"An objective occurs twice in {names}. Drop one.")
    return Method(
        architectures.pop() if architectures else Single,
        objectives,
        balances_domains=any(part.balances_domains for part in parts),
        adaptation=_adaptation(config, parts),
    )


def is_fitted_at_once(config: Config) -> bool:
    """Whether the model comes from counting or a solver, with no steps."""
    return config.ngrams.training != NgramTraining.GRADIENT


def _check_encoder(config: Config) -> None:
    name, train = config.encoder.name, config.train
    require(
        not is_fitted_at_once(config)
        or (name == "ngrams" and config.method == "erm" and not config.objectives),
        f"ngrams.training={config.ngrams.training} needs encoder.name=ngrams and method=erm. "
        "Other methods train n-grams by gradient.",
    )
    require(
        (train.tuning == Tuning.FULL and not train.frozen_layers) or is_checkpoint(config.encoder),
        f"{name} is not pretrained, so all of it must learn. Unset train.tuning and frozen_layers.",
    )
    require(
        train.tuning != Tuning.FROZEN or not (config.augment.is_on or "cfd" in config.method),
        "A frozen encoder reads each text once and never changes, so it suits neither "
        "augmentation nor cfd. Use train.tuning=lora.",
    )
    require(
        not adapts(config.method) or not config.data.has_no_labels,
        f"{config.method} needs labels. To adapt without them, use mscl predict --adapt.",
    )


def _check_start(config: Config) -> None:
    train, is_plain = config.train, config.method == "erm" and not config.objectives
    is_linear = config.model.projection_size == 0 and config.model.head != Head.RELEASED
    require(
        not train.head_cost or (train.tuning == Tuning.FROZEN and is_plain and is_linear),
        "train.head_cost needs train.tuning=frozen, method=erm, model.projection_size=0, and "
        "another head than the released one.",
    )
    require(
        not train.init_from
        or not (is_fitted_at_once(config) or train.head_cost or adapts(config.method)),
        "train.init_from goes on by steps, on labelled rows. Unset ngrams.training and "
        "train.head_cost, and use a method that does not adapt.",
    )
    require(
        not config.data.has_no_labels
        or not (train.init_from or train.head_cost or config.distil.teacher),
        "train.init_from, train.head_cost and distil.teacher need some labelled rows.",
    )
    require(
        not config.distil.teacher or (is_plain and train.balance == Balance.NONE),
        "A student learns its teacher's probabilities, which have neither a class nor a domain. "
        "Set method=erm, and unset train.balance.",
    )


def _adaptation(config: Config, parts: list[Method]) -> str:
    names, adapting = [part.adaptation for part in parts if part.adaptation], ", ".join(ADAPTING)
    require(len(names) <= 1, f"Method {config.method} adapts twice. Keep one of {adapting}.")
    require(
        names != ["cfd"] or is_checkpoint(config.encoder),
        f"cfd distils a pretrained encoder's features, and {config.encoder.name} has none.",
    )
    return "".join(names)


def adapts(method: str) -> bool:
    return any(name.strip() in ADAPTING for name in method.split("+"))


def sees_target_text(method: str, domain_choice: str) -> bool:
    """In training, or when `cond` reads a whole target to pick one private encoder for it."""
    known = presets(Config())
    parts = [known[name] for name in map(str.strip, method.split("+")) if name in known]
    picks_encoder = any(part.architecture is Conditional for part in parts)
    return adapts(method) or (picks_encoder and domain_choice == DomainChoice.PER_SET)
