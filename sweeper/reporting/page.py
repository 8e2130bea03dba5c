"""The report: one HTML file that holds its data, its script and Plotly."""

import jinja2
from plotly.offline import get_plotlyjs

from sweeper.libraries.policy import Policy
from sweeper.reporting.content import content_of
from sweeper.results import Result
from sweeper.selection.refine import Timer


def report_html(result: Result, policy: Policy, retimer: Timer | None = None, library: str | None = None) -> str:
    """`retimer` times the choices whose nested collectives a table changes. Without a `library`, it has each."""
    assets = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True)
    assets.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = assets.get_template("page.html")
    return page.render(
        name=result.tree.attrs["name"], content=content_of(result, policy, retimer, library), plotly=get_plotlyjs()
    )
