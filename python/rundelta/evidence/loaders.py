"""Input discovery: the files that a program hands to a known reader as literals."""

import ast
import re
from typing import Any, get_args

from rundelta.evidence.fields import MAX_NAME, STATIC, UNKNOWN, FormatHint, Reference, Uri, accepts
from rundelta.evidence.inputs import InputDiagnostic, InputResult, location_field
from rundelta.evidence.program import Program, check_count, discover, read_program, string_literal
from rundelta.evidence.records import InputArtifact
from rundelta.evidence.scopes import Call

_READERS = {
    "csv": "pandas.read_csv polars.read_csv polars.scan_csv duckdb.read_csv duckdb.from_csv_auto"
    " pyarrow.csv.read_csv pyarrow.csv.open_csv",
    "parquet": "pandas.read_parquet polars.read_parquet polars.scan_parquet duckdb.read_parquet"
    " duckdb.from_parquet pyarrow.parquet.read_table pyarrow.parquet.read_pandas"
    " pyarrow.parquet.ParquetFile pyarrow.parquet.ParquetDataset",
    "numpy": "numpy.load",
    "joblib": "joblib.load",
    # The format has no hint for these.
    "json": "polars.read_json polars.read_ndjson polars.scan_ndjson duckdb.read_json"
    " pyarrow.json.read_json pyarrow.json.open_json",
    "arrow": "polars.read_ipc polars.scan_ipc polars.read_ipc_stream pyarrow.feather.read_table"
    " pyarrow.feather.read_feather pyarrow.ipc.open_file pyarrow.ipc.open_stream",
    "spreadsheet": "polars.read_excel polars.read_ods",
    "avro": "polars.read_avro",
    "orc": "pyarrow.orc.read_table",
    "dataset": "pyarrow.dataset.dataset",
}
LOADERS = {loader: file_format for file_format, loaders in _READERS.items() for loader in loaders.split()}

_EXPANDS_GLOBS = ("polars.", "duckdb.")
_GLOB = re.compile(r"[*?\[]")


def discover_inputs(source: str | bytes, *, source_reference: str) -> InputResult:
    """Find the files that a script or notebook reads, without running it or opening them."""
    return discover("input", InputResult, lambda: find_inputs(read_program(source, source_reference)))


def find_inputs(program: Program) -> InputResult:
    formats: dict[str, str | None] = {}  # None once two loaders disagree
    diagnostics = []
    for call in program.calls:
        if isinstance(call.node.func, ast.Call):
            diagnostics.append(InputDiagnostic(code="unsupported_input_reference", **program.place(call)))
        elif call.name in LOADERS:
            codes = _note(call, formats)
            diagnostics += [
                InputDiagnostic(code=code, loader=call.name, **program.place(call)) for code in codes
            ]
    check_count(formats)
    artifacts = tuple(_artifact(target, file_format) for target, file_format in formats.items())
    return InputResult(artifacts=artifacts, diagnostics=tuple(diagnostics))


def _note(call: Call, formats: dict[str, str | None]) -> list[str]:
    """Add the call's file to `formats`, and return the codes of whatever is in doubt."""
    target = string_literal(call.node.args[0]) if call.node.args else None
    if target is None or (call.name.startswith(_EXPANDS_GLOBS) and _GLOB.search(target)):
        return ["dynamic_input_reference"]
    remote = "://" in target
    if not accepts(Uri if remote else Reference, target):
        return ["unsupported_input_reference" if remote else "nonportable_input_reference"]
    if len(target) > MAX_NAME:
        return ["input_name_required"]
    codes = ["remote_content_unverified"] if remote else []
    if formats.setdefault(target, LOADERS[call.name]) != LOADERS[call.name]:
        formats[target] = None
        codes.append("input_format_conflict")
    return codes


def _artifact(target: str, file_format: Any) -> InputArtifact:
    hint = file_format if file_format in get_args(FormatHint) else None
    return InputArtifact(
        name=target, origin=STATIC, content_origin=UNKNOWN, format_hint=hint, **location_field(target)
    )
