"""Help that lists many options under headings."""

import click

from rundelta.cli.column_options import column_options
from rundelta.cli.options import episode_options, layered_options, setting_options, together

_HEADINGS = {
    "What a file's columns mean": column_options,
    "How to compare": together(episode_options, setting_options),
    "The layered report": layered_options,
}


class Sectioned(click.Command):
    """A command's own options come first, then the shared ones by subject."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        heading_of = {
            option.opts[0]: heading
            for heading, add_options in _HEADINGS.items()
            for option in add_options(click.Command(heading)).params
        }
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *_HEADINGS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[heading_of.get(option.opts[0], "Options")].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
