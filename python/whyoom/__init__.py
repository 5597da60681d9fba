"""Says what holds a PyTorch program's memory, which line keeps it and what to change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whyoom.api.results import Finding, Holder, Report
    from whyoom.api.watching import Watch, holders, watch
    from whyoom.errors import WhyoomError
    from whyoom.notebook.magics import load_ipython_extension

__all__ = [
    "Finding",
    "Holder",
    "Report",
    "Watch",
    "WhyoomError",
    "holders",
    "load_ipython_extension",
    "watch",
]

# pytest imports this package in every run, for the plugin, so nothing is loaded until it is used.
_HOMES = {
    "Finding": "api.results",
    "Holder": "api.results",
    "Report": "api.results",
    "Watch": "api.watching",
    "WhyoomError": "errors",
    "holders": "api.watching",
    "load_ipython_extension": "notebook.magics",
    "watch": "api.watching",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'whyoom' has no attribute {name!r}")
        return getattr(import_module(f"whyoom.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
