from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from temper.api.base import now
from temper.api.problems import Problem, Reason
from workflows.runtime.display import Standing


@given(st.text(), st.text())
@example("\n\n# Fixed\n[Click](https://example.com) ![x](https://example.com/x.png)", "```\r<b>x</b>")
def test_whatever_a_server_says_stays_text_in_a_workflows_details(message, remedy):
    problem = Problem(reason=Reason.BMC_ERROR, message=message, remedy=remedy)
    details = str(Standing("Powering off", problem, now()))
    assert [token.type for token in MarkdownIt().parse(details)] == ["code_block"]
