import plotly.graph_objects as go

from closecall.reports.page import Metric, Section, Table, render_report

MARKUP = "</script><img src=x>"


def test_text_stays_text_everywhere_in_a_report():
    section = Section(
        MARKUP, [MARKUP], figure=go.Figure(go.Bar(x=[MARKUP], y=[1])), table=Table([MARKUP], [[MARKUP]])
    )
    html = render_report(
        title=MARKUP,
        scope=MARKUP,
        headline=MARKUP,
        warnings=[MARKUP],
        metrics=[Metric(MARKUP, MARKUP, MARKUP)],
        sections=[section],
    )
    assert "<img src=x>" not in html
    assert html.count("</script>") == 2
    assert "&lt;img src=x&gt;" in html


def test_a_report_without_charts_is_small():
    assert len(render_report(title="Calibration", scope="jev@1", headline="No floor.")) < 10_000
