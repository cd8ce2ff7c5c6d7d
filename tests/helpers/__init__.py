"""What the tests share. `plain_forms` is left out, since it imports PyTorch."""

from tests.helpers.commands import (
    SVM,
    assert_predicts_its_target_loss,
    assert_resumes_exactly,
    command,
    evaluate,
    log_loss,
    predict,
    train,
    train_arguments,
)
from tests.helpers.run_files import (
    assert_same_run,
    damage,
    last_state,
    logged,
    results,
    saved_steps,
    weights,
    zero_the_middle,
)
from tests.helpers.tiny_models import (
    DEBERTA,
    MODERNBERT,
    load_transformer,
    save_tiny_model,
    save_tiny_tokenizer,
)
from tests.helpers.tokens import encoded, packed, padded, random_texts, unpacked
from tests.helpers.toy_data import TOPICS, memorable_rows, read_csv, toy_rows, write_csv
from tests.helpers.training import (
    OWN_OBJECTIVE,
    as_flags,
    interrupt_at,
    make_trainer,
    microbatch,
    run_steps,
)
from tests.helpers.trees import assert_trees_close, with_gradient

__all__ = [
    "DEBERTA",
    "MODERNBERT",
    "OWN_OBJECTIVE",
    "SVM",
    "TOPICS",
    "as_flags",
    "assert_predicts_its_target_loss",
    "assert_resumes_exactly",
    "assert_same_run",
    "assert_trees_close",
    "command",
    "damage",
    "encoded",
    "evaluate",
    "interrupt_at",
    "last_state",
    "load_transformer",
    "log_loss",
    "logged",
    "make_trainer",
    "memorable_rows",
    "microbatch",
    "packed",
    "padded",
    "predict",
    "random_texts",
    "read_csv",
    "results",
    "run_steps",
    "save_tiny_model",
    "save_tiny_tokenizer",
    "saved_steps",
    "toy_rows",
    "train",
    "train_arguments",
    "unpacked",
    "weights",
    "with_gradient",
    "write_csv",
    "zero_the_middle",
]
