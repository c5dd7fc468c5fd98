"""Records as files, data frames and pages."""

import html.parser
import pickle

import corefield
import numpy as np
import pytest
from corefield import Record


def solved(machine, **options):
    return corefield.solve(np.eye(8) + 1, np.ones(8), machine=machine, full_output=True, **options)[
        1
    ]


def test_records_of_several_machines_make_one_frame():
    records = [solved(machine) for machine in ("native", "myriad1", "q8")]
    table = corefield.frame(records).set_index("machine")
    assert table["cycles"].tolist()[1:] == [record.cycles for record in records[1:]]
    assert (table["solve.backward_error"] < 1e-15).all() and (table["findings"] == 0).all()
    assert len(records[1].frame("myriad.shaves")["operations.vector"]) == 8
    assert list(records[0].frame("findings")) == ["kind", "message", "severity"]
    with pytest.raises(KeyError, match="solve.history"):
        records[0].frame("cores")


def test_a_record_survives_a_file_and_a_pickle(tmp_path):
    record = solved("q8", profile=True, trace=tmp_path / "run.pftrace")
    assert (tmp_path / "run.pftrace").stat().st_size > 0
    record.save(tmp_path / "run.json")
    assert record.outcome == "ok" and record.seconds == record["seconds"] > 0
    assert Record.load(tmp_path / "run.json") == record == pickle.loads(pickle.dumps(record))
    assert record["profile"]["bottleneck"] in " ".join(str(record).split())
    for table in record.tables:
        record.frame(table)
    (tmp_path / "other.json").write_text("[1]")
    with pytest.raises(corefield.InputError, match="other.json"):
        Record.load(tmp_path / "other.json")
    with pytest.raises(OSError):
        record.save(tmp_path / "missing/run.json")


def test_jupyter_gets_the_whole_report_in_a_sandbox_and_nothing_else():
    tags = []

    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    record = Record({**solved("q8", profile=True), "machine": '"><script>alert(1)</script>'})
    Reader().feed(record._repr_html_())
    ((tag, attributes),) = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == record.html() and "<script>alert" not in record.html()


def test_no_output_replaces_a_file_of_another_kind(tmp_path):
    machine, text = tmp_path / "m.toml", 'extends = "q8"\n'
    machine.write_text(text)
    _, record = corefield.solve([[4]], [2], machine=machine, profile=True, full_output=True)
    for write in (
        record.save,
        record.save_report,
        lambda path: corefield.solve([[4]], [2], machine=machine, trace=path),
    ):
        with pytest.raises((OSError, corefield.Error), match="would replace"):
            write(machine)
        assert machine.read_text() == text
    # What one call has read, a later one may write.
    record.save(tmp_path / "run.json")
    corefield.Record.load(tmp_path / "run.json").save(tmp_path / "run.json")


def test_a_trace_never_replaces_an_input_of_its_call(tmp_path):
    # The name says trace, and the contents say nothing.
    source, trace = tmp_path / "input.s", tmp_path / "out.trace"
    source.touch()
    trace.hardlink_to(source)
    for text, call in [
        ('extends = "q8"\n', lambda: corefield.solve([[4]], [2], machine=source, trace=trace)),
        ("format = 1\n", lambda: corefield.epu.Epu(suppress=iter([source]), trace=trace)),
        ("trap 3\n", lambda: corefield.epiphany.run(source, trace=trace)),
    ]:
        source.write_text(text)
        with pytest.raises(corefield.InputError, match="would replace the input"):
            call()
        assert trace.read_text() == text
