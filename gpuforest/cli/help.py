"""How `--help` is laid out: the few flags that most people need, and then the rest under headings."""

from typing import Any

from typer.core import TyperCommand

# Each command, and the flags that it shows first.
COMMANDS = {
    "demo": "--output",
    "track": "--output --focal --overlay --joints --floor --bvh --osc --view",
    "paint": "--output --focal --features",
    "train": "--output --focal --method --features",
    "label": "--output --focal --overlay --objects --view",
    "evaluate": "--focal --report",
    "inspect": "--focal --previews --export",
    "combine": "--output --by --data",
    "compare": "--test --focal --method --plot",
    "export": "--output",
    "simulate": "--output --frames --scene --seed",
    "doctor": "",
}
_HEADINGS = {
    "Results": "--overlay --confidence --cloud --joints --counts --view-file --publish --publish-as --json "
    "--overwrite",
    "Objects": "--objects --creases --min-pixels --object-masks",
    "Which pixels to label": "--stride --depth-range --region --cut-out --min-confidence",
    "The model": "--preset --trees --max-depth --levels --refine --features --backbone --seed --resolution",
    "Samples": "--all-splits --pixels --balanced --bootstrap --frames-per-tree --augment --copies --mirror",
    "Splits": "--candidates --pool-size --bins --screening --criterion --min-leaf --max-leaves --smoothing "
    "--min-offset --max-offset",
    "Settings of some methods": "--learning-rate --l2 --subsample --validation --patience --last "
    "--first-depth --tolerance --neighbours --prior --observations",
    "People": "--model --still --fixed-camera --frame-rate --sequence --votes",
    "Simulated frames": "--width --height --backgrounds --turned-share --mocap --joint-map --mocap-share",
    "The camera": "--focal --camera --rotate --depth-unit --mirrored",
    "Reading files": "--descriptor --depth-files --depth-array --depth-encoding --no-reading --mask-files "
    "--mask-array --mask-values --ignore",
    "Recordings and live cameras": "--frames --every --live --topic --size --fps --timeout",
    "The page": "--port --host --browser",
    "The machine": "--device --threads --memory --store --resume --scheduler",
}
_HEADING_OF = {flag: heading for heading, flags in _HEADINGS.items() for flag in flags.split()}
_MAIN = "Main options"
_OTHER = "Other options"


class GroupedCommand(TyperCommand):
    """Typer's own panels need Rich's layout, which takes longer to import than all of `--help` does."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        first = COMMANDS[str(self.name)].split()
        sections: dict[str, list[tuple[str, str]]] = {
            heading: [] for heading in ("Arguments", _MAIN, *_HEADINGS, _OTHER)
        }
        for parameter in self.get_params(ctx):
            flag = max(parameter.opts, key=len)
            if parameter.param_type_name == "argument":
                heading = "Arguments"
            else:
                heading = _MAIN if flag in first else _HEADING_OF.get(flag, _OTHER)
            if row := parameter.get_help_record(ctx):
                sections[heading].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
