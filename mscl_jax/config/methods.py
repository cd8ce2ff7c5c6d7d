"""Methods: named presets of one architecture and some objectives."""

import dataclasses
import enum

from mscl_jax.config.root import Config
from mscl_jax.config.train import Tuning
from mscl_jax.core.errors import require, unknown
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.encoders.base import is_checkpoint
from mscl_jax.encoders.config import NgramTraining
from mscl_jax.networks.architectures import (
    Architecture,
    Conditional,
    Experts,
    Gated,
    Generative,
    Single,
)
from mscl_jax.networks.config import DomainChoice
from mscl_jax.objectives.alignment import Coral, Mmd
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.centre import Centre
from mscl_jax.objectives.domain_head import Adversary, DomainHead, Gates
from mscl_jax.objectives.invariance import GroupDro, Irm, Vrex
from mscl_jax.objectives.risk import ExpertRisk, Risk
from mscl_jax.objectives.supcon import SupCon

ADAPTING = ("cfd", "man_moe", "cldfa")  # These see target text.


class Fitting(enum.Enum):
    """How a model gets its weights. `fitting/fitters.py` has a class for each."""

    LINEAR = enum.auto()  # On n-grams, by counting or by a solver.
    SOLVED_HEAD = enum.auto()  # By a solver, on a frozen encoder's vectors.
    HEAD_STEPS = enum.auto()  # By steps, on those.
    STEPS = enum.auto()


@dataclasses.dataclass(frozen=True)
class Method:
    architecture: type[Architecture]
    objectives: tuple[Objective, ...] = ()
    balances_domains: bool = False  # Every batch has an equal share of each source domain.
    replaces_risk: bool = False  # Plain cross-entropy is then only logged.
    adaptation: str = ""  # The stages that follow training on the sources.
    fitter: Fitting = Fitting.STEPS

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
    require(len(set(names)) == len(names), f"An objective occurs twice in {names}. Drop one.")
    return Method(
        architectures.pop() if architectures else Single,
        objectives,
        balances_domains=any(part.balances_domains for part in parts),
        adaptation=_adaptation(config, parts),
        fitter=_fitter(config),
    )


def _fitter(config: Config) -> Fitting:
    if config.ngrams.training != NgramTraining.GRADIENT:
        return Fitting.LINEAR
    if config.train.head_cost:
        return Fitting.SOLVED_HEAD
    return Fitting.HEAD_STEPS if config.train.tuning == Tuning.FROZEN else Fitting.STEPS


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
