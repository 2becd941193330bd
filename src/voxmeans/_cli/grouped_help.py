"""`--help` with the flags under headings that say what they are for."""

import click

_PURPOSES = {
    "Result": "output segment save-image",
    "Say what the classes are": "n-clusters markers thresholds priors names merge zero-is-a-class",
    "Where to look": "mask crop skip-padding channel channels same-units",
    "Scale and layout of the input": (
        "image spacing unit channel-axis series dataset shape dtype offset"
    ),
    "Geometry of the scan": "angles arc center pixel-size source-origin source-detector",
    "Corrections": "flats darks counts remove-stripes beam-hardening",
    "Check and keep the numbers": "report preview csv profile json",
    "Objects and morphometry": (
        "objects split min-size save-objects morphometry no-thickness save-class"
    ),
    "More images": "probabilities fractions mean-colors save-corrected save-field",
    "Batches and saved models": "joint suffix model save-model",
    "Method and features": (
        "method features radius n-bins init grid-size max-num-iter rng "
        "size voxel-size filter-name num-iter"
    ),
    "Overrule an estimate": "smoothing blur noise shading",
    "Running": "workers scheduler force help",
}
_HEADINGS = {f"--{flag}": heading for heading, own in _PURPOSES.items() for flag in own.split()}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _PURPOSES}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections[_HEADINGS[max(option.opts, key=len)]].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
