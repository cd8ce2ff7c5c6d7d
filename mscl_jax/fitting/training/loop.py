"""The training loop. It is handed no target data, except by `adaptation/`."""

import contextlib
from collections.abc import Callable

import jax

from mscl_jax.core import deadline, hosts, memory
from mscl_jax.core.devices import tree_bytes
from mscl_jax.core.errors import Stopped
from mscl_jax.core.process import release_freed_memory
from mscl_jax.core.storage import Location
from mscl_jax.core.types import PyTree
from mscl_jax.fitting.training.checkpoints import Checkpoints, InMemory, Progress
from mscl_jax.fitting.training.gradient_ratios import gradient_ratios
from mscl_jax.fitting.training.metrics_log import MetricsLog
from mscl_jax.fitting.training.monitor import Monitor
from mscl_jax.fitting.training.pauses import Pause, Pauses
from mscl_jax.fitting.training.selection import selection_rule
from mscl_jax.fitting.training.state import TrainState
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.models.evaluation import OverallScores

_LONG_RUN_STEPS = 200  # Beside fewer, compiling the gradient ratios would take a felt share.
_SMALL_STATE_BYTES, _SMALL_STEP_BYTES = 2**28, 2**29

# From the model's parameters and the objectives' states, to scores and more to log.
Validate = Callable[[PyTree, PyTree], tuple[OverallScores, dict[str, float]]]


def run_steps(
    trainer: Trainer, validate: Validate, folder: Location | None
) -> tuple[PyTree, Progress, dict[str, float]]:
    """The selected model's parameters, the choice, and what was last logged."""
    digest, shapes = trainer.table.digest if trainer.table else "", trainer.compiled.abstract_state
    checkpoints = (
        Checkpoints(folder / "checkpoints", shapes, digest) if folder else InMemory(shapes)
    )
    try:
        state, progress, logged = _train(trainer, validate, folder, checkpoints)
    finally:
        # After a failure, the other hosts may never come to finish a save.
        if jax.process_count() == 1:
            checkpoints.close()
    params = state.final_params
    if progress.selected_step != trainer.total_steps:
        del state, params  # A device may have no room for two.
        params, progress = checkpoints.selected(progress.selected_step)
    selection_rule(trainer.setup.config).review(progress)
    return params, progress, logged


def _train(
    trainer: Trainer,
    validate: Validate,
    folder: Location | None,
    checkpoints: Checkpoints | InMemory,
) -> tuple[TrainState, Progress, dict[str, float]]:
    trainer.read_frozen_layers()
    start, state, progress = checkpoints.resume() or (0, trainer.begin(), Progress())
    if start:
        trainer.setup.observer.say(f"Resuming from step {start}.")
    setup, total = trainer.setup, trainer.total_steps
    config, rule = setup.config.train, selection_rule(setup.config)
    eval_every = config.eval_every or rule.usual_interval(trainer.batches.steps_per_epoch, total)

    @setup.stopwatch.timing("validation")
    def validated(step: int, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        scores, measured = validate(rule.validated_params(state), state.objective_states)
        if config.gradient_ratios or total >= _LONG_RUN_STEPS:
            measured |= gradient_ratios(trainer, state, step)
        measured |= {f"validation/{k}": v for k, v in scores.items() if type(v) is float}
        # A penalty's warm-up would win on the sources, by the very features it forbids.
        if step > trainer.last_restart:
            state = rule.note(progress, step, scores, state)
        return state, measured

    # A better step may soon come, so a selected one waits in memory. A CPU has little to spare.
    can_hold = setup.chip.is_accelerator or tree_bytes(state) < _SMALL_STATE_BYTES

    def make_room() -> None:
        """Validating and saving would add to a step's memory. A small step is quicker with it."""
        if trainer.compiled.largest_bytes > _SMALL_STEP_BYTES:
            release_freed_memory()

    def is_exhausted(step: int) -> bool:
        waited = (step - progress.selected_step) // eval_every if progress.selected_step else 0
        return 0 < config.patience <= waited

    with contextlib.ExitStack() as stack:
        log = None
        if folder and hosts.is_primary():
            log = stack.enter_context(contextlib.closing(MetricsLog(folder, start)))
        report = stack.enter_context(setup.observer.progress(start, total))
        pauses = stack.enter_context(Pauses(setup, can_save=bool(folder)))
        monitor = Monitor(trainer, progress.unlogged, log, report, config.log_every)
        stack.callback(monitor.close)

        for step in range(start + 1, (start if is_exhausted(start) else total) + 1):
            deadline.check()
            memory.check()
            state, metrics = trainer.step(state, step - 1)
            monitor.queue(step, metrics)
            pause = pauses.poll(metrics["loss"])
            is_validated = step % eval_every == 0 or step == total
            is_due = bool(pause) or step == total
            if config.checkpoint_every:
                is_due |= is_validated or step % config.checkpoint_every == 0
            if not (is_validated or is_due):
                continue

            monitor.catch_up(state.params)
            make_room()
            state, measured = validated(step, state) if is_validated else (state, {})
            monitor.record(step, measured)
            make_room()
            is_selected = progress.selected_step == step
            is_last = step == total or is_exhausted(step)
            if is_selected and step == total and not (setup.saves_last_step or pause):
                break
            if is_selected and can_hold and not is_due:
                checkpoints.hold(step, state, progress)
            elif is_selected or is_due or is_last:
                if log:
                    log.sync()
                checkpoints.save(step, state, progress, is_last)
                if not setup.chip.is_accelerator:
                    checkpoints.wait()  # A step beside the write would nearly double the memory.
                    release_freed_memory()
                pauses.restart_timer()
                setup.stopwatch.save()
            monitor.restart_clock()
            if is_last and step < total:
                setup.observer.say(
                    f"Stopping early: step {progress.selected_step} is still the best."
                )
            if pause == Pause.STOP or is_last:
                break
        checkpoints.close()
        if signal_number := pauses.signal_number():
            raise Stopped(signal_number, f"Saved step {state.step} and stopped.")
    return state, progress, monitor.last_row
