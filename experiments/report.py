"""Makes tables in Markdown, LaTeX and CSV, and plots, from a sweep or from runs of `train`."""

from absl import flags
from gnnattn.experiments import cli

import gnnattn
from gnnattn.analysis import figures


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(
        values,
        results="Sweeps' tables or folders, work folders, or globs, joined by commas.",
        output="The folder for report.md, tables/ and plots/.",
    )
    cli.define(values, "baseline", None, "The variant that the others are compared with; by default the first.")
    cli.define_choice(values, "format", "png", figures.FORMATS, "The plots' format.")
    cli.define(values, "cpu_time", False, "Show training time in CPU seconds.")
    cli.define(values, "tensorboard", False, "Also write logs for TensorBoard. Needs tensorboardX.")
    cli.define(values, "margin", 5.0, "Within so many points of 100, a variant is as good as another.")


def main(values: flags.FlagValues) -> None:
    options = {name: getattr(values, name) for name in ("baseline", "format", "cpu_time", "tensorboard", "margin")}
    page = gnnattn.report(values.results, values.output, **options)
    print((page.parent / "tables" / "all.md").read_text(encoding="utf-8"))
    print(f"{page} has all the tables and plots")


if __name__ == "__main__":
    cli.run("report")
