"""Which domains are the sources for given targets."""

from mscl_jax.core.errors import require, unknown
from mscl_jax.data.config import DataConfig, Protocol, comma_separated


def choose_domains(domains: set[str], config: DataConfig) -> tuple[list[str], list[str]]:
    """The sources and the targets."""
    # A domain's own name may hold a comma.
    targets, named = (
        [n] if n in domains else comma_separated(n) for n in [config.target, config.sources]
    )
    for field, names in [("data.target", targets), ("data.sources", named)]:
        for name in names:
            if name not in domains:
                raise unknown(f"{field} domain", name, domains)

    require(
        config.protocol != Protocol.CLCD or all("/" in name for name in targets),
        "data.protocol=clcd needs domains named language/product. For languages alone, use cl.",
    )
    allowed = _sources(sorted(domains), set(targets), config.protocol)
    barred = sorted(set(named) - set(allowed))
    rule = f"data.target={config.target} and data.protocol={config.protocol}"
    require(not barred, f"{barred} cannot be in data.sources with {rule}.")
    require(bool(allowed), f"No domain is left to train on with {rule}. Name fewer targets.")
    return named or allowed, targets


def _sources(domains: list[str], targets: set[str], protocol: Protocol) -> list[str]:
    if protocol == Protocol.CD or not targets:
        return [domain for domain in domains if domain not in targets]
    # A domain is "language/product", or just a language.
    languages, _, products = map(set, zip(*(name.partition("/") for name in targets), strict=True))
    wants_same_product = protocol == Protocol.CL

    def is_source(domain: str) -> bool:
        language, _, product = domain.partition("/")
        return language not in languages and (product in products) == wants_same_product

    return list(filter(is_source, domains))
