"""Uniform soups (Wortsman et al. 2022): the mean weights of runs that differ only in seed."""

import dataclasses
import hashlib

import optax
from jax.sharding import Mesh

from mscl_jax.core.errors import require
from mscl_jax.core.files import write_json
from mscl_jax.core.storage import Location
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.fitting.results import Results
from mscl_jax.models.bundle import Bundle
from mscl_jax.runs import run_folder
from mscl_jax.studies.sweeps.records import RunRecord, result_fields, saw_target_text
from mscl_jax.studies.sweeps.run_data import load_run_data

Ingredients = dict[Location, RunRecord]


def _recipe(run: RunRecord) -> str:
    shared = [
        run.settings[name] for name in result_fields(run.settings) if name not in {"seed", "soup"}
    ]
    return hashlib.sha256(repr([shared, run.inputs]).encode()).hexdigest()[:12]


def find_ingredients(runs: Ingredients) -> dict[str, Ingredients]:
    """Each set of runs that can be mixed, under a name that further seeds do not change."""
    sets: dict[str, Ingredients] = {}
    # A soup that exists keeps its folder, whatever this release would call it.
    names = {_recipe(run): place.name for place, run in runs.items() if run.settings["soup"]}
    for place, run in runs.items():
        if run.settings["train.init_seed"] >= 0 and not run.settings["soup"]:
            same = sets.setdefault(names.get(_recipe(run), _recipe(run)), {})
            if all(other.settings["seed"] != run.settings["seed"] for other in same.values()):
                same[place] = run
    found = {name: same for name, same in sets.items() if len(same) > 1}
    require(
        bool(found),
        "A soup needs finished runs that differ only in seed and began with the same weights. "
        "Sweep with --grid seed=0,1,2 --config.train.init_seed=0.",
    )
    return found


def make_soup(runs: Ingredients, folder: Location, data_path: str, mesh: Mesh) -> Results:
    """Writes a run folder with the model, calibrated and scored afresh. Returns its results."""
    (first, record), *others = runs.items()
    require(
        "teacher_agreement" not in record.finished,
        f"{first} is a cldfa student, and no labelled text in its language can calibrate a soup.",
    )
    bundle = Bundle.load(first).on(mesh)
    splits = load_run_data(record, data_path)[1].unseen(bundle.trained_on)
    total = bundle.params
    for place, _ in others:
        total = optax.tree.add(total, Bundle.load(place).on(mesh).params)
    soup = dataclasses.replace(bundle, params=optax.tree.scale(1 / len(runs), total), temperature=1)

    fitted: Fitted[Bundle] = Fitted.without_steps(soup, splits.validation)
    saw = bundle.evidence.saw_target_text or saw_target_text(record.settings)
    results = fitted.results(splits, bundle.trained_on, saw)
    results["selected_step"] = results["total_steps"] = record.finished["total_steps"]

    seeds = sorted(run.settings["seed"] for run in runs.values())
    described = run_folder.read_record(first) | {"soup_seeds": seeds}
    write_json(folder / "config.json", described, run_folder.FORMAT_VERSION)
    evidence = bundle.evidence.with_scores(results, bundle.trained_on)
    run_folder.write_model(folder, dataclasses.replace(fitted.bundle, evidence=evidence))
    run_folder.write_results(folder, results)
    return results
