"""Which task a run or a stored model has."""

from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.data.config import DataConfig
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.multi_label import MultiLabel
from mscl_jax.networks.tasks.single_label import SingleLabel


def task_class(is_multi_label: bool) -> type[SingleLabel | MultiLabel]:
    return MultiLabel if is_multi_label else SingleLabel


def task_for(names: TaskSpec, config: DataConfig) -> Task:
    return task_class(config.multi_label).of(names, config.positive_label)
