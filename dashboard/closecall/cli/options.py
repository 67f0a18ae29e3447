"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Key = Annotated[
    str,
    typer.Argument(
        metavar="KEY", help="A classifier that `closecall classifiers` lists, or KEY@2 for a version."
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME")]
Confused = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="One of two labels that get confused. Give both.")
]
DatasetName = Annotated[str | None, typer.Option("--dataset", help="Only this dataset. Default: all.")]
Explain = Annotated[bool, typer.Option("--explain", help="Also say how it was worked out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Since = Annotated[str | None, typer.Option(help="From this time: 2026-12-01, an ISO time, or 7d ago.")]
Until = Annotated[str | None, typer.Option(help="Before this time.")]
Metadata = Annotated[
    list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Only traces with this metadata.")
]
ResolvedModel = Annotated[
    str | None, typer.Option("--model", help="Only this model's answers. Default: the last to answer.")
]
SliceField = Annotated[
    str | None, typer.Option("--by", metavar="FIELD", help="Also split the figures by this metadata field.")
]
SampleId = Annotated[
    int | None, typer.Option("--sample", metavar="ID", help="Use this sample's traces and labels.")
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report to share.")]
Encoding = Annotated[str | None, typer.Option(help="The text's encoding, such as cp1252. Default: detected.")]
Search = Annotated[str | None, typer.Option(help="Only traces that contain this text.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
