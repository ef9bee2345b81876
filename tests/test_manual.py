"""The manual's build runs what it should, and notices what is wrong."""

from pathlib import Path

import pytest
from manual import blocks, chart, reference

import minrisk as mr


def page(*fenced):
    return blocks.Session("page.md").run("\n\nText.\n\n".join(f"```{block}\n```" for block in fenced))


def test_blocks_share_their_variables_and_show_what_they_print():
    built = page("python\nx = 6", "python no-run\nx = cluster()", "sh\nexit 1", "python\nprint(7 * x)")
    assert "```python\nx = cluster()\n```" in built
    assert built.endswith("\n42\n```")


def test_a_page_works_in_a_folder_of_its_own():
    page(
        "sh run\ncp costs.csv copy.csv", "python\nprint(open('copy.csv').read())", "text output\ndefault,5,0"
    )
    assert not Path("copy.csv").exists()


def test_an_indented_block_is_run_and_its_figure_is_kept():
    session = blocks.Session("docs/page.md")
    built = session.run("- Item\n\n  ```python\n  import matplotlib.pyplot as plt\n  plt.figure()\n  ```\n")
    assert "\n  ![What the code above draws](page-figure-1.png)" in built
    assert session.figures["page-figure-1.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("fenced", "cause"),
    [
        (["python\n1 / 0"], "(?s)line 2.*ZeroDivisionError"),
        (["sh run\nfalse\ntrue"], "exit status was 1"),
        (["python norun\npass"], "cannot be marked 'norun'"),
        (["python\nprint('cost 0.557')", "text output\ncost 0.58"], "did not print 'cost 0.58'"),
        (["python\nprint('cost 0.557')", "text output\nloss 0.557"], "did not print"),
        (["python\nprint('a\\nb')", "text output\nb\na"], "did not print 'a'"),
    ],
)
def test_a_wrong_page_is_refused(fenced, cause):
    with pytest.raises(blocks.PageError, match=cause):
        page(*fenced)


def test_shown_output_may_skip_lines_and_round_differently():
    blocks.check_output("...\ncost  0.025 of 2,000", "Fitted\ncost 0.026 of 2,000\nDone", "here")


def test_the_chart_reads_each_job_that_has_a_ratio():
    tables = """## Fits
| Job | Times as fast | Target |
| --- | --- | --- |
| `ols`: 1e6 rows | 1,200 (from 900) | 2 |
| `nnls` | 1.9 | 2, missed |
| `alone` | | 1 |

| Job | Seconds |
| `other` | 3 |"""
    assert chart.read_races(tables) == [("Fits", "ols", 1200, 2, False), ("Fits", "nnls", 1.9, 2, True)]


def test_the_reference_has_every_public_name_with_its_arguments():
    text = reference.python_reference()
    assert all(f"### {name}\n" in text for name in mr.__all__)
    assert "mr.Simplex(total=1" in text
    assert "- `smoothing`: added to every count." in text
