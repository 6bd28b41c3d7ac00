"""Statistical kernels: arrays in, arrays out.

Arguments broadcast, and scalars give NumPy scalars. A missing argument gives NaN, and an impossible one
raises `InputError`. A result is the same bytes whatever else is in the batch.
"""

from rundelta.stats.exact import fisher, fisher_p_min, mcnemar, mcnemar_p_min
from rundelta.stats.intervals import miettinen_nurminen, tango, wilson
from rundelta.stats.limits.fisher import fisher_mde, fisher_power
from rundelta.stats.limits.mcnemar import mcnemar_mde, mcnemar_power
from rundelta.stats.multiplicity import adjust, benjamini_hochberg, holm
from rundelta.stats.passes import pass_all_k, pass_at_k

__all__ = [
    "adjust",
    "benjamini_hochberg",
    "fisher",
    "fisher_mde",
    "fisher_p_min",
    "fisher_power",
    "holm",
    "mcnemar",
    "mcnemar_mde",
    "mcnemar_p_min",
    "mcnemar_power",
    "miettinen_nurminen",
    "pass_all_k",
    "pass_at_k",
    "tango",
    "wilson",
]
