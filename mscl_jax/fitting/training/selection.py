"""What validation decides: which checkpoint gives the model, and where SWAD's average begins."""

import logging
import statistics

from mscl_jax.config.root import Config
from mscl_jax.config.train import Averaging, AveragingConfig
from mscl_jax.core.types import PyTree
from mscl_jax.fitting.training.checkpoints import Progress
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.models.evaluation import OverallScores
from mscl_jax.networks.tasks.base import metric_of

_logger = logging.getLogger(__name__)
_SWAD_VALIDATIONS = 20  # Once an epoch is too seldom to find a valley.


class BestScore:
    """Keeps the checkpoint that scores best, by its moving average if it has one."""

    def __init__(self, metric: str) -> None:
        self._metric = metric

    def usual_interval(self, steps_per_epoch: int, total_steps: int) -> int:
        return steps_per_epoch

    def validated_params(self, state: TrainState) -> PyTree:
        return state.final_params

    def note(
        self, progress: Progress, step: int, scores: OverallScores, state: TrainState
    ) -> TrainState:
        # Small validation sets tie often; the lower loss then wins.
        def rank(candidate: OverallScores) -> tuple[float, float]:
            return metric_of(candidate, self._metric), -metric_of(candidate, "loss")

        if not progress.selected_scores or rank(scores) > rank(progress.selected_scores):
            progress.selected_step, progress.selected_scores = step, scores
        return state

    def review(self, progress: Progress) -> None:
        """Warns if the finished choice is not what was asked for. A best score always is."""


class LossValley:
    """SWAD (Cha et al. 2021): the mean over every step of the validation loss's valley.

    The state's average restarts where the valley does, and the selected checkpoint is its end.
    """

    def __init__(self, config: AveragingConfig) -> None:
        self._config = config

    def usual_interval(self, steps_per_epoch: int, total_steps: int) -> int:
        return min(steps_per_epoch, max(total_steps // _SWAD_VALIDATIONS, 1))

    def validated_params(self, state: TrainState) -> PyTree:
        return state.whole(state.params["model"])

    def note(
        self, progress: Progress, step: int, scores: OverallScores, state: TrainState
    ) -> TrainState:
        assert state.average is not None
        progress.losses.append(metric_of(scores, "loss"))
        first, last = find_valley(progress.losses, self._config)
        if last == len(progress.losses) - 1:
            progress.selected_step = step
        if first == len(progress.losses) - 1:
            return state.replace(average=state.average.restarted(state.params["model"]))
        return state

    def review(self, progress: Progress) -> None:
        first, last = find_valley(progress.losses, self._config)
        if first == last:
            _logger.warning(
                "SWAD averaged nothing: the validation loss had no valley. "
                "Train for longer, or lower train.eval_every."
            )


def find_valley(losses: list[float], config: AveragingConfig) -> tuple[int, int]:
    """The first and the last validation of the valley, by the losses so far."""
    first = 0
    for index, loss in enumerate(losses):
        if index - first < config.start_patience and loss < losses[first]:
            first = index
    last, floor = first, losses[first : first + config.start_patience]
    for index in range(first, len(losses)):
        # Until the floor is whole, by as much of it as was known at the time.
        threshold = config.tolerance * statistics.fmean(floor[: index - first + 1])
        if index - last <= config.end_patience and losses[index] <= threshold:
            last = index
    return first, last


def selection_rule(config: Config) -> BestScore | LossValley:
    if config.averaging.kind == Averaging.SWAD:
        return LossValley(config.averaging)
    return BestScore(config.selection_metric)
